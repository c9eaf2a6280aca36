#pragma once

#include <span>

#include "base/errors.h"
#include "shoal/tensor.h"
#include "simd/elementwise.h"
#include "tensor/type_set.h"

namespace shoal {

inline constexpr TypeSet kHalfTypes = {DType::kFloat16, DType::kBFloat16};

// The shape that both stretch to by NumPy's rules, as far as it is known.
Result<PartialShape> BroadcastTogether(const PartialShape& x, const PartialShape& y);

// A loop, and what it takes to run it over tensors.
struct ElementFunction {
  // Throws Error(kUnimplemented) if `op` is not defined for operands of that type.
  static ElementFunction Of(simd::Op op, DType dtype);
  static ElementFunction Conversion(DType from, DType to);

  simd::Loop loop;
  DType result;
  // Elements in a grain of ParallelFor.
  int64_t grain;
};

// Applies `function` to the operands, broadcast together, on all cores. If one of them is exclusive
// and fits, the result takes its place and it is left empty. A `place` that has a value of the
// result's type and shape is preferred to that.
Result<Tensor> MapElements(const ElementFunction& function, std::span<Tensor> operands,
                           Tensor place = {});

// The same for the functions whose result is a string: kAdd, which joins, and kSelect.
Result<Tensor> MapStrings(simd::Op op, std::span<const Tensor> operands);

// The same for kernels that build on elementwise functions. These throw Error.
Tensor MapElements(simd::Op op, Tensor x);
Tensor MapElements(simd::Op op, Tensor x, Tensor y);
// `x` itself if it has that type.
Tensor ConvertElements(Tensor x, DType dtype);
// Halves and narrow integers as float32 and int32, in which their arithmetic is done.
Tensor WidenElements(Tensor x);

// The conjugates of complex elements.
Tensor Conjugated(const Tensor& x);

}  // namespace shoal
