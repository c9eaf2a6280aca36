// Transpose, InvertPermutation and the reversals.

#include <algorithm>
#include <vector>

#include "base/scratch.h"
#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "kernel/op_registry.h"
#include "kernel/window.h"
#include "ops/array/families.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

// The elements of `axes`, counted from the front. Each must be a different axis.
Result<std::vector<int>> DistinctAxes(const Tensor& axes, int rank) {
  std::vector<int> distinct;
  for (int64_t i = 0; i < axes.size(); ++i) {
    SHOAL_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(IndexAt(axes, i), rank));
    if (std::find(distinct.begin(), distinct.end(), axis) != distinct.end()) {
      return InvalidArgument("axis ", axis, " is listed more than once in ", Summarize(axes, 20));
    }
    distinct.push_back(axis);
  }
  return distinct;
}

Status TransposeShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const PartialShape entries, InputOfRank(context, 1, 1, "perm"));
  SHOAL_ASSIGN_OR_RETURN(const int rank, RankFromEither(context, entries.dim(0), "perm"));
  if (rank < 0) return OkStatus();
  PartialShape shape = PartialShape::OfRank(rank);
  if (const Tensor* perm = context.value(1)) {
    const PartialShape input = context.input(0);
    SHOAL_ASSIGN_OR_RETURN(const std::vector<int> order, DistinctAxes(*perm, rank));
    for (int axis = 0; axis < rank; ++axis) shape.set_dim(axis, input.dim(order[axis]));
  }
  context.set_output(0, std::move(shape));
  return OkStatus();
}

Status Transpose(KernelContext& context) {
  const Tensor& input = context.input(0);
  SHOAL_ASSIGN_OR_RETURN(const std::vector<int> order,
                         DistinctAxes(context.input(1), input.rank()));
  Window window(input.shape());
  window.Permute(order);
  const Shape shape = context.output_shape();
  context.SetOutput(0, ReadWindow(input, window, shape, context.PlaceOf(0, shape)));
  return OkStatus();
}

Status InvertPermutationShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(PartialShape shape, InputOfRank(context, 0, 1, "x"));
  context.set_output(0, std::move(shape));
  return OkStatus();
}

Status InvertPermutation(KernelContext& context) {
  const Tensor& x = context.input(0);
  SHOAL_ASSIGN_OR_RETURN(const IndexList order, CheckedIndices(x, x.size(), "x"));
  IndexList inverse(order.size(), -1);
  for (int64_t i = 0; i < x.size(); ++i) {
    if (inverse[order[i]] >= 0) return InvalidArgument(order[i], " is duplicated in x");
    inverse[order[i]] = i;
  }
  context.SetOutput(0, IndexVector(x.dtype(), inverse));
  return OkStatus();
}

Status ReverseShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(InputOfRank(context, 1, 1, "axis").status());
  const PartialShape shape = context.input(0);
  context.set_output(0, shape);
  const Tensor* axes = context.value(1);
  if (axes == nullptr || !shape.has_rank()) return OkStatus();
  return DistinctAxes(*axes, shape.rank()).status();
}

Status Reverse(KernelContext& context) {
  const Tensor& input = context.input(0);
  SHOAL_ASSIGN_OR_RETURN(const std::vector<int> axes, DistinctAxes(context.input(1), input.rank()));
  Window window(input.shape());
  for (const int axis : axes) window.Narrow(axis, input.dim(axis) - 1, input.dim(axis), -1);
  context.SetOutput(0, ReadWindow(input, window, input.shape()));
  return OkStatus();
}

struct SequenceAxes {
  int batch = 0;
  int time = 0;
};

Result<SequenceAxes> SequenceAxesOf(const Attrs& attrs, int rank) {
  const int64_t batch = attrs["batch_dim"].AsInt();
  const int64_t time = attrs["seq_dim"].AsInt();
  if (batch == time || std::min(batch, time) < 0 || std::max(batch, time) >= rank) {
    return InvalidArgument("batch_dim ", batch, " and seq_dim ", time,
                           " must be different axes, from 0 to ", rank - 1);
  }
  return SequenceAxes{static_cast<int>(batch), static_cast<int>(time)};
}

Status ReverseSequenceShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const PartialShape lengths, InputOfRank(context, 1, 1, "seq_lengths"));
  PartialShape shape = context.input(0);
  if (!shape.has_rank()) return OkStatus();
  SHOAL_ASSIGN_OR_RETURN(const SequenceAxes axes, SequenceAxesOf(context.attrs(), shape.rank()));
  int64_t count = lengths.dim(0);
  if (!MergeSize(count, shape.dim(axes.batch))) {
    return InvalidArgument("seq_lengths has shape ", lengths, ", but needs a length for each index",
                           " of axis ", axes.batch, " of the shape ", shape);
  }
  shape.set_dim(axes.batch, count);
  context.set_output(0, std::move(shape));
  return OkStatus();
}

Status ReverseSequence(KernelContext& context) {
  const Tensor& input = context.input(0);
  SHOAL_ASSIGN_OR_RETURN(const SequenceAxes axes, SequenceAxesOf(context.attrs(), input.rank()));
  const int64_t steps = input.dim(axes.time);
  SHOAL_ASSIGN_OR_RETURN(const IndexList lengths,
                         CheckedIndices(context.input(1), AddSizes(steps, 1), "seq_lengths"));
  Tensor& out = context.Allocate();
  if (out.size() == 0) return OkStatus();
  // A row is what lies beyond both axes.
  const int end = std::max(axes.batch, axes.time) + 1;
  const int64_t rows_per_step = input.shape().Product(axes.time + 1, end);
  const int64_t rows_per_sequence = input.shape().Product(axes.batch + 1, end);
  IndexList sources(input.shape().Product(0, end));
  for (int64_t row = 0; row < std::ssize(sources); ++row) {
    const int64_t step = row / rows_per_step % steps;
    const int64_t length = lengths[row / rows_per_sequence % std::ssize(lengths)];
    sources[row] = step < length ? row + (length - 1 - 2 * step) * rows_per_step : row;
  }
  const RowCopier copy(out, input.shape().Product(end, input.rank()));
  GatherRows(copy, BytesOf(input), sources, MutableBytesOf(out));
  return OkStatus();
}

}  // namespace

void DefineTransposeOps(OpRegistry& ops) {
  ops.Define("ReverseSequence", "Reverses the first `seq_lengths[i]` steps of each sequence i.")
      .In("input", "T")
      .In("seq_lengths", "Tlen")
      .Out("output", "T")
      .Attr("seq_dim", AttrKind::kInt)
      .Attr("batch_dim", 0)
      .TypeAttr("T")
      .TypeAttr("Tlen", kIndexTypes, DType::kInt64)
      .Shape(ReverseSequenceShape)
      .Cpu(ReverseSequence);
  ops.Define("Transpose", "Reorders the axes: axis i of the result is axis `perm[i]` of `x`.")
      .In("x", "T")
      .In("perm", "Tperm")
      .Out("y", "T")
      .TypeAttr("T")
      .TypeAttr("Tperm", kIndexTypes, DType::kInt32)
      .Shape(TransposeShape)
      .Cpu(Transpose);
  ops.Define("InvertPermutation", "The permutation y for which y[x[i]] is i.")
      .In("x", "T")
      .Out("y", "T")
      .TypeAttr("T", kIndexTypes, DType::kInt32)
      .Shape(InvertPermutationShape)
      .Cpu(InvertPermutation);
  ops.Define("ReverseV2", "Reverses `tensor` along each listed axis.")
      .In("tensor", "T")
      .In("axis", "Tidx")
      .Out("output", "T")
      .TypeAttr("Tidx", kIndexTypes, DType::kInt32)
      .TypeAttr("T")
      .Shape(ReverseShape)
      .Cpu(Reverse);
}

}  // namespace shoal
