#pragma once

#include <optional>
#include <string_view>

#include "shoal/attrs.h"
#include "simd/elementwise.h"

namespace shoal {

struct PureFunction {
  simd::Op function;
  // Whether a scalar input may stand beside one that is not.
  bool broadcasts;
};

// The function that a node applies to its inputs, if that is all it does, its types are
// plain, and no value can make it fail. Such a node may be fused with others.
std::optional<PureFunction> PureFunctionOf(std::string_view op, const Attrs& attrs);

// The scalar of type `dtype` nearest to `value`.
Tensor ScalarOfType(double value, DType dtype);

}  // namespace shoal
