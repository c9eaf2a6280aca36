// Ops that repeat, reorder or surround the elements of one tensor.

#include <algorithm>
#include <vector>

#include "base/parallel_for.h"
#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "kernel/op_registry.h"
#include "kernel/window.h"
#include "ops/families.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

// The rank of input 0, which input 1 has an entry for each axis of; -1 if neither tells.
Result<int> RankFromEither(ShapeContext& context, int64_t entries, std::string_view what) {
  if (MergeSize(entries, context.input(0).rank()) && entries <= kMaxRank) {
    return static_cast<int>(entries);
  }
  return InvalidArgument(what, " has shape ", context.input(1), ", but needs an entry for each ",
                         "axis of shape ", context.input(0));
}

Status BroadcastToShape(ShapeContext& context) {
  const PartialShape input = context.input(0);
  SHOAL_ASSIGN_OR_RETURN(PartialShape shape, KnownSizes(context, 1, "shape"));
  if (!shape.has_rank()) return OkStatus();
  bool fits = input.rank() <= shape.rank();
  for (int from_end = 1; from_end <= input.rank() && fits; ++from_end) {
    if (input.dim(-from_end) == 1) continue;
    int64_t size = shape.dim(-from_end);
    fits = MergeSize(size, input.dim(-from_end));
    shape.set_dim(shape.rank() - from_end, size);
  }
  if (!fits) return InvalidArgument("cannot broadcast shape ", input, " to ", shape);
  context.set_output(0, std::move(shape));
  return OkStatus();
}

Status BroadcastTo(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(Tensor out, Broadcast(context.input(0), context.output_shape()));
  context.SetOutput(0, std::move(out));
  return OkStatus();
}

Status TileShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const PartialShape multiples, KnownSizes(context, 1, "multiples"));
  SHOAL_ASSIGN_OR_RETURN(const int rank, RankFromEither(context, multiples.rank(), "multiples"));
  if (rank < 0) return OkStatus();
  const PartialShape input = context.input(0);
  PartialShape shape = PartialShape::OfRank(rank);
  for (int axis = 0; axis < rank; ++axis) {
    shape.set_dim(axis, MultiplySizes(input.dim(axis), multiples.dim(axis)));
  }
  context.set_output(0, std::move(shape));
  return OkStatus();
}

int64_t TileCost(const KernelContext& context) {
  return std::min<int64_t>(context.input(0).size(), INT32_MAX) * BoundedProduct(context.input(1));
}

Status Tile(KernelContext& context) {
  const Tensor& input = context.input(0);
  Shape shape = context.output_shape();
  Window window(input.shape());
  for (int axis = input.rank() - 1; axis >= 0; --axis) {
    const int64_t repeats = shape.dim(axis) / std::max<int64_t>(1, input.dim(axis));
    window.axes.insert(window.axes.begin() + axis, {repeats, 0});
  }
  context.SetOutput(0, ReadWindow(input, window, std::move(shape)));
  return OkStatus();
}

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
  const Window whole(input.shape());
  Window window = whole;
  for (int axis = 0; axis < input.rank(); ++axis) window.axes[axis] = whole.axes[order[axis]];
  context.SetOutput(0, ReadWindow(input, window, context.output_shape()));
  return OkStatus();
}

Status InvertPermutationShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(PartialShape shape, InputOfRank(context, 0, 1, "x"));
  context.set_output(0, std::move(shape));
  return OkStatus();
}

Status InvertPermutation(KernelContext& context) {
  const Tensor& x = context.input(0);
  SHOAL_ASSIGN_OR_RETURN(const std::vector<int64_t> order, CheckedIndices(x, x.size(), "x"));
  std::vector<int64_t> inverse(order.size(), -1);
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

Status PadShape(ShapeContext& context) {
  if (context.num_inputs() == 3) {
    SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 2, "constant_values"));
  }
  const PartialShape entries = context.input(1);
  if (!entries.CouldBe({kUnknownDim, 2})) {
    return InvalidArgument("paddings must be a matrix of 2 columns, but has shape ", entries);
  }
  SHOAL_ASSIGN_OR_RETURN(const int rank, RankFromEither(context, entries.dim(0), "paddings"));
  if (rank < 0) return OkStatus();
  PartialShape shape = PartialShape::OfRank(rank);
  if (const Tensor* paddings = context.value(1)) {
    const PartialShape input = context.input(0);
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t before = IndexAt(*paddings, int64_t{2} * axis);
      const int64_t after = IndexAt(*paddings, int64_t{2} * axis + 1);
      if (before < 0 || after < 0) {
        return InvalidArgument("paddings must be non-negative, but are ", before, " and ", after);
      }
      shape.set_dim(axis, AddSizes(input.dim(axis), AddSizes(before, after)));
    }
  }
  context.set_output(0, std::move(shape));
  return OkStatus();
}

Status Pad(KernelContext& context) {
  const Tensor& input = context.input(0);
  const Shape shape = context.output_shape();
  if (shape == input.shape()) {
    context.SetOutput(0, context.TakeInput(0));
    return OkStatus();
  }
  Tensor out = context.num_inputs() == 3 ? Filled(context.input(2), shape)
                                         : Tensor::Zeros(input.dtype(), shape);
  Window inside(shape);
  for (int axis = 0; axis < input.rank(); ++axis) {
    // Clamped, as `paddings` may lie in memory that a peer can write.
    const int64_t before = std::clamp<int64_t>(IndexAt(context.input(1), int64_t{2} * axis), 0,
                                               shape.dim(axis) - input.dim(axis));
    inside.Narrow(axis, before, input.dim(axis));
  }
  WriteWindow(input, inside, out);
  context.SetOutput(0, std::move(out));
  return OkStatus();
}

Status MatrixBandPartShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(AxesFrom(context.input(0), 2, "input").status());
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 1, "num_lower"));
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 2, "num_upper"));
  return SameAsInput(context);
}

Status MatrixBandPart(KernelContext& context) {
  const Tensor& input = context.input(0);
  const int64_t rows = input.dim(input.rank() - 2);
  const int64_t columns = input.dim(input.rank() - 1);
  const int64_t lower = IndexAt(context.input(1));
  const int64_t upper = IndexAt(context.input(2));
  if (lower > rows || upper > columns) {
    return InvalidArgument("a matrix of shape ", Shape{rows, columns}, " has no band of ", lower,
                           " lower and ", upper, " upper diagonals");
  }
  Tensor out = Tensor::Zeros(input.dtype(), input.shape());
  const int64_t lines = out.size() == 0 ? 0 : out.size() / columns;
  const auto line_bytes = static_cast<int64_t>(columns * ElementStride(out.dtype()));
  ParallelFor(lines, GrainOf(line_bytes), [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      const int64_t row = line % rows;
      const int64_t first = lower < 0 ? 0 : std::max<int64_t>(0, row - lower);
      const int64_t last = upper < 0 ? columns : std::min(columns, row + upper + 1);
      const int64_t at = line * columns + first;
      if (first < last) CopyElements(input, at, out, at, last - first);
    }
  });
  context.SetOutput(0, std::move(out));
  return OkStatus();
}

}  // namespace

void DefineLayoutOps(OpRegistry& ops) {
  ops.Define("BroadcastTo", "Repeats `input` along its missing and size-1 axes to fill `shape`.")
      .In("input", "T")
      .In("shape", "Tidx")
      .Out("output", "T")
      .TypeAttr("T")
      .TypeAttr("Tidx", kIndexTypes, DType::kInt32)
      .Shape(BroadcastToShape)
      .Cpu(BroadcastTo)
      .Cost(CostOfShapeInput<1>);
  ops.Define("Tile", "Repeats `input` along each axis as often as `multiples` says.")
      .In("input", "T")
      .In("multiples", "Tmultiples")
      .Out("output", "T")
      .TypeAttr("T")
      .TypeAttr("Tmultiples", kIndexTypes, DType::kInt32)
      .Shape(TileShape)
      .Cpu(Tile)
      .Cost(TileCost);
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
  ops.Define("Pad", "Adds zeros before and after each axis.")
      .In("input", "T")
      .In("paddings", "Tpaddings")
      .Out("output", "T")
      .TypeAttr("T")
      .TypeAttr("Tpaddings", kIndexTypes, DType::kInt32)
      .Shape(PadShape)
      .Cpu(Pad);
  ops.Define("PadV2", "Adds `constant_values` before and after each axis.")
      .In("input", "T")
      .In("paddings", "Tpaddings")
      .In("constant_values", "T")
      .Out("output", "T")
      .TypeAttr("T")
      .TypeAttr("Tpaddings", kIndexTypes, DType::kInt32)
      .Shape(PadShape)
      .Cpu(Pad);
  ops.Define("MatrixBandPart", "Zeroes each matrix outside a band; a negative count keeps a side.")
      .In("input", "T")
      .In("num_lower", "Tindex")
      .In("num_upper", "Tindex")
      .Out("band", "T")
      .TypeAttr("T")
      .TypeAttr("Tindex", kIndexTypes, DType::kInt64)
      .Shape(MatrixBandPartShape)
      .Cpu(MatrixBandPart);
}

}  // namespace shoal
