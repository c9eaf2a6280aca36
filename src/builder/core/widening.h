#pragma once

#include "shoal/ops.h"

namespace shoal {

// The type in which sums of `dtype` are kept: float32 for the 16-bit floats, and otherwise itself.
inline DType SumType(DType dtype) {
  return dtype == DType::kFloat16 || dtype == DType::kBFloat16 ? DType::kFloat32 : dtype;
}

// `x` in its SumType.
inline Output Widened(const Output& x) { return ops::Cast(x, SumType(x.dtype())); }

}  // namespace shoal
