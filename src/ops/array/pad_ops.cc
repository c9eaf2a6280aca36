// Pad, and MatrixBandPart, which clears a margin instead of adding one.

#include <algorithm>
#include <vector>

#include "base/parallel_for.h"
#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "kernel/op_registry.h"
#include "kernel/window.h"
#include "ops/array/families.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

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

void DefinePadOps(OpRegistry& ops) {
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
