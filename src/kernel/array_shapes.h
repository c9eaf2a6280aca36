#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/errors.h"
#include "graph/shape_context.h"
#include "kernel/kernel.h"

// Pieces of the shape and cost rules of the ops that move data.

namespace shoal {

// Unknown if either is. These throw Error(kInvalidArgument) on overflow.
int64_t AddSizes(int64_t a, int64_t b);
int64_t MultiplySizes(int64_t a, int64_t b);

// Adds what `other` knows to `size`; false if they disagree.
inline bool MergeSize(int64_t& size, int64_t other) {
  if (size == kUnknownDim) size = other;
  return other == kUnknownDim || size == other;
}

// Fails, saying that `what` must agree, if they do not.
Result<PartialShape> MergeShapes(const PartialShape& a, const PartialShape& b,
                                 std::string_view what);

// The axes from `first` on. Fails if the shape has fewer than `first`.
Result<PartialShape> AxesFrom(const PartialShape& shape, int first, std::string_view what);

// What follows `prefix` in `shape`. Fails unless `shape` could begin so.
Result<PartialShape> AxesAfter(const PartialShape& shape, const PartialShape& prefix,
                               std::string_view what, std::string_view prefix_what);

// `shape` with an axis of `size` in front.
inline PartialShape WithFirstAxis(int64_t size, PartialShape shape) {
  shape.Insert(0, size);
  return shape;
}

// Fails unless the input could be a scalar.
Status CheckScalarInput(ShapeContext& context, int index, std::string_view what);

// The value of a scalar integer input, if that is known.
Result<std::optional<int64_t>> KnownIndex(ShapeContext& context, int index, std::string_view what);

// The same for a size, which must not be negative; kUnknownDim if it is not known.
Result<int64_t> KnownSize(ShapeContext& context, int index, std::string_view what);

// ValueAsShape for an input in which -1 has no meaning.
Result<PartialShape> KnownSizes(ShapeContext& context, int index, std::string_view what);

// The declared shape of the variable, or the array elements, behind the handle at that input.
PartialShape HeldShape(const ShapeContext& context, int index);

// The rank of input 0, which input 1 has an entry for each axis of; -1 if neither tells.
Result<int> RankFromEither(ShapeContext& context, int64_t entries, std::string_view what);

// For a cost rule: the product of the elements of an unchecked integer tensor, kept within
// [0, 2^31].
int64_t BoundedProduct(const Tensor& sizes);

// The cost of an op whose output has the shape that input `kIndex` gives.
template <int kIndex>
int64_t CostOfShapeInput(const KernelContext& context) {
  return BoundedProduct(context.input(kIndex));
}

// `values` as a tensor of int32 or int64. Throws Error(kInvalidArgument) if one does not fit.
Tensor IndexTensor(DType dtype, Shape shape, std::span<const int64_t> values);
inline Tensor IndexVector(DType dtype, std::span<const int64_t> values) {
  return IndexTensor(dtype, {std::ssize(values)}, values);
}

inline DType OutputType(const KernelContext& context, int index = 0) {
  return context.node().types.outputs[index].dtype;
}

}  // namespace shoal
