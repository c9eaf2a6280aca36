#pragma once

#include <span>
#include <vector>

#include "base/function_ref.h"
#include "ops/sparse/sparse_parts.h"

namespace shoal {

// One sparse tensor with the axes of `batch` in front of those of `items`, which must fill it and
// agree in type and rank. Each other axis is as long as in the longest item. One item's values are
// not copied, and neither are its indices if `batch` is a scalar's.
Result<SparseParts> StackSparse(std::span<const SparseParts> items, const Shape& batch);

// Calls `take` with each index of the first axis, in order, and with what `input` has there.
Status UnstackSparse(const SparseParts& input, FunctionRef<void(int64_t, SparseParts)> take);

// The shape rule's part of UnstackSparse: checks inputs 0 to 2, and gives the first axis's size.
Result<int64_t> SparseBatchSize(ShapeContext& context);
// Its cost rule.
int64_t UnstackSparseCost(const KernelContext& context);

// Declares the inputs, or the outputs, `sparse_indices`, `sparse_values` and `sparse_shape`.
inline OpBuilder TakingSparse(OpBuilder op) {
  return op.In("sparse_indices", DType::kInt64)
      .In("sparse_values", "T")
      .In("sparse_shape", DType::kInt64)
      .TypeAttr("T");
}
inline OpBuilder GivingSparse(OpBuilder op) {
  return op.Out("sparse_indices", DType::kInt64)
      .Out("sparse_values", "dtype")
      .Out("sparse_shape", DType::kInt64)
      .TypeAttr("dtype");
}

// Fails unless the values are of the type that the op is to give.
Status CheckSparseType(const KernelContext& context, const SparseParts& item, int64_t position);

}  // namespace shoal
