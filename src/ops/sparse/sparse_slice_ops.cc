// Ops that cut boxes out of a sparse tensor.

#include <algorithm>
#include <utility>
#include <vector>

#include "base/scratch.h"
#include "kernel/array_shapes.h"
#include "ops/sparse/families.h"
#include "ops/sparse/sparse_parts.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

// Moves the origin of an exclusive matrix of indices to `start`, or back from there.
void ShiftIndices(Tensor& indices, std::span<const int64_t> start, bool back = false) {
  auto* index = indices.mutable_data<int64_t>();
  for (const int64_t* const end = index + indices.size(); index != end;) {
    for (const int64_t offset : start) {
      back ? __builtin_add_overflow(*index, offset, index)
           : __builtin_sub_overflow(*index, offset, index);
      ++index;
    }
  }
}

Status SparseSliceShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(SparseSizes sizes, SparseInputSizes(context));
  for (const int input : {3, 4}) {
    SHOAL_ASSIGN_OR_RETURN(
        const PartialShape merged,
        MergeShapes(context.input(input), {sizes.rank}, "start, size and the dense shape"));
    sizes.rank = merged.dim(0);
  }
  SetSparseOutputSizes(context, {.rank = sizes.rank});
  return OkStatus();
}

Status SparseSlice(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const SparseParts input, SparseParts::FromInputs(context));
  const std::vector<int64_t> start = Indices(context.input(3));
  std::vector<int64_t> size = Indices(context.input(4));
  std::vector<int64_t> end(size.size());
  for (size_t axis = 0; axis < size.size(); ++axis) {
    if (size[axis] < 0) return InvalidArgument("size [", StrJoin(size, ","), "] is negative");
    int64_t room = 0;
    if (__builtin_sub_overflow(input.dims()[axis], start[axis], &room)) room = INT64_MAX;
    size[axis] = std::clamp<int64_t>(room, 0, size[axis]);
    end[axis] = start[axis] + size[axis];
  }
  const IndexRows rows = input.rows();
  IndexList inside;
  for (int64_t i = 0; i < rows.count(); ++i) {
    size_t axis = 0;
    while (axis < end.size() && rows[i][axis] >= start[axis] && rows[i][axis] < end[axis]) ++axis;
    if (axis == end.size()) inside.push_back(i);
  }
  SparseParts box = input.Pick(inside);
  ShiftIndices(box.indices, start);
  box.dense_shape = Tensor::Vector<int64_t>(size);
  std::move(box).MoveToOutputs(context);
  return OkStatus();
}

Status SparseSliceGradShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const PartialShape indices, InputOfRank(context, 1, 2, "input_indices"));
  SHOAL_RETURN_IF_ERROR(
      SizesOfSparse(context.input(3), context.input(0), context.input(2)).status());
  context.set_output(0, {indices.dim(0)});
  return OkStatus();
}

Status SparseSliceGrad(KernelContext& context) {
  Tensor taken = context.input(3).Copy();
  ShiftIndices(taken, Indices(context.input(2)), /*back=*/true);
  SHOAL_ASSIGN_OR_RETURN(Tensor grad, ValuesAt(context.input(1), taken, context.input(0)));
  context.SetOutput(0, std::move(grad));
  return OkStatus();
}

Status SparseSplitShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 0, "split_dim"));
  SHOAL_ASSIGN_OR_RETURN(const SparseSizes sizes, SparseInputSizes(context, 1));
  const int count = context.num_outputs() / 3;
  for (int i = 0; i < count; ++i) SetSparseOutputSizes(context, {.rank = sizes.rank}, i, count);
  return OkStatus();
}

Status SparseSplit(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const SparseParts input, SparseParts::FromInputs(context, 1));
  SHOAL_ASSIGN_OR_RETURN(const int axis,
                         NormalizeAxis(IndexAt(context.input(0)), static_cast<int>(input.rank())));
  const int count = context.num_outputs() / 3;
  const int64_t length = input.dims()[axis];
  if (count > length) {
    return InvalidArgument("an axis of size ", length, " cannot be split ", count, " ways");
  }
  SHOAL_RETURN_IF_ERROR(input.CheckBounds());
  // The first `longer` pieces have one index more than `size`.
  const int64_t size = length / count;
  const int64_t longer = length % count;
  const int64_t in_longer = longer * size + longer;
  std::vector<IndexList> entries(count);
  const IndexRows rows = input.rows();
  for (int64_t i = 0; i < rows.count(); ++i) {
    const int64_t index = rows[i][axis];
    entries[index < in_longer ? index / (size + 1) : (index - longer) / size].push_back(i);
  }
  std::vector<int64_t> start(input.rank());
  for (int i = 0; i < count; ++i) {
    SparseParts piece = input.Pick(entries[i]);
    ShiftIndices(piece.indices, start);
    piece.dense_shape = input.dense_shape.Copy();
    start[axis] += piece.dense_shape.mutable_data<int64_t>()[axis] = size + (i < longer ? 1 : 0);
    std::move(piece).MoveToOutputs(context, i, count);
  }
  return OkStatus();
}

}  // namespace

void DefineSparseSliceOps(OpRegistry& ops) {
  WithSparseOutput(ops.Define("SparseSlice", "The entries within a box, which may overhang."), "T")
      .In("indices", DType::kInt64)
      .In("values", "T")
      .In("shape", DType::kInt64)
      .In("start", DType::kInt64)
      .In("size", DType::kInt64)
      .TypeAttr("T")
      .Shape(SparseSliceShape)
      .Cpu(SparseSlice);

  ops.Define("SparseSliceGrad", "The gradient of the values that SparseSlice was given.")
      .In("backprop_val_grad", "T")
      .In("input_indices", DType::kInt64)
      .In("input_start", DType::kInt64)
      .In("output_indices", DType::kInt64)
      .Out("val_grad", "T")
      .TypeAttr("T", kNumberTypes)
      .Shape(SparseSliceGradShape)
      .Cpu(SparseSliceGrad);

  ops.Define("SparseSplit", "Cuts a sparse tensor along an axis into nearly equal pieces.")
      .In("split_dim", DType::kInt64)
      .In("indices", DType::kInt64)
      .In("values", "T")
      .In("shape", DType::kInt64)
      .Out("output_indices", Repeated("num_split", DType::kInt64))
      .Out("output_values", Repeated("num_split", "T"))
      .Out("output_shape", Repeated("num_split", DType::kInt64))
      .CountAttr("num_split")
      .TypeAttr("T")
      .Shape(SparseSplitShape)
      .Cpu(SparseSplit);
}

}  // namespace shoal
