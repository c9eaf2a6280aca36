// The ways of padding, and MatrixBandPart, which clears a margin instead of adding one.

#include <algorithm>
#include <array>
#include <vector>

#include "base/parallel_for.h"
#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "kernel/map_elements.h"
#include "kernel/op_registry.h"
#include "kernel/window.h"
#include "ops/array/families.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

// What is added before and after one axis.
struct Margins {
  int64_t before = 0;
  int64_t after = 0;
};

Result<Margins> MarginsOf(const Tensor& paddings, int axis) {
  const Margins margins = {IndexAt(paddings, int64_t{2} * axis),
                           IndexAt(paddings, int64_t{2} * axis + 1)};
  if (margins.before >= 0 && margins.after >= 0) return margins;
  return InvalidArgument("paddings must be non-negative, but are ", margins.before, " and ",
                         margins.after);
}

// The size of an axis of the output, from that of the input.
using SizeRule = Result<int64_t> (*)(const Attrs&, int64_t, Margins);

template <SizeRule kSizeRule>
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
      SHOAL_ASSIGN_OR_RETURN(const Margins margins, MarginsOf(*paddings, axis));
      SHOAL_ASSIGN_OR_RETURN(const int64_t size,
                             kSizeRule(context.attrs(), input.dim(axis), margins));
      shape.set_dim(axis, size);
    }
  }
  context.set_output(0, std::move(shape));
  return OkStatus();
}

Result<int64_t> PaddedSize(const Attrs& /*attrs*/, int64_t size, Margins margins) {
  return AddSizes(size, AddSizes(margins.before, margins.after));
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

// How many elements at an edge the mirror leaves out.
int64_t Unmirrored(const Attrs& attrs) { return attrs["mode"].AsString() == "REFLECT" ? 1 : 0; }

Result<int64_t> MirroredSize(const Attrs& attrs, int64_t size, Margins margins) {
  const std::string& mode = attrs["mode"].AsString();
  if (mode != "REFLECT" && mode != "SYMMETRIC") {
    return InvalidArgument("mode must be REFLECT or SYMMETRIC, not '", mode, "'");
  }
  const int64_t widest = std::max(margins.before, margins.after);
  if (size != kUnknownDim && widest > std::max<int64_t>(size - Unmirrored(attrs), 0)) {
    return InvalidArgument("an axis of size ", size, " is too short for a padding of ", widest,
                           " in the mode ", mode);
  }
  return PaddedSize(attrs, size, margins);
}

Result<int64_t> UnmirroredSize(const Attrs& attrs, int64_t size, Margins margins) {
  if (size == kUnknownDim) return size;
  const int64_t inside = size - AddSizes(margins.before, margins.after);
  if (inside < 0) return InvalidArgument("the paddings are wider than an axis of size ", size);
  SHOAL_RETURN_IF_ERROR(MirroredSize(attrs, inside, margins).status());
  return inside;
}

// `count` indices of one axis, from `start` on, upwards or downwards.
struct AxisRun {
  Window In(const Tensor& x) const {
    Window window(x.shape());
    window.Narrow(axis, start, count, step);
    return window;
  }
  Tensor Of(const Tensor& x) const {
    Shape shape = x.shape();
    shape.set_dim(axis, count);
    return count == 0 ? Tensor(x.dtype(), shape) : ReadWindow(x, In(x), shape);
  }

  int axis;
  int64_t start;
  int64_t count;
  int64_t step = 1;
};

// What the two margins show of an axis of that size.
std::array<AxisRun, 2> Reflections(const Attrs& attrs, int axis, int64_t size, Margins margins) {
  const int64_t skipped = Unmirrored(attrs);
  return {AxisRun{axis, margins.before - 1 + skipped, margins.before, -1},
          AxisRun{axis, size - 1 - skipped, margins.after, -1}};
}

Status MirrorPad(KernelContext& context) {
  Tensor x = context.TakeInput(0);
  for (int axis = 0; axis < x.rank(); ++axis) {
    SHOAL_ASSIGN_OR_RETURN(const Margins margins, MarginsOf(context.input(1), axis));
    SHOAL_ASSIGN_OR_RETURN(const int64_t size, MirroredSize(context.attrs(), x.dim(axis), margins));
    if (size == x.dim(axis)) continue;
    const auto [before, after] = Reflections(context.attrs(), axis, x.dim(axis), margins);
    const Tensor pieces[] = {before.Of(x), x, after.Of(x)};
    Shape shape = x.shape();
    shape.set_dim(axis, size);
    x = Tensor(x.dtype(), shape);
    if (x.size() == 0) continue;
    JoinPieces(
        3, [&](int64_t i) -> const Tensor& { return pieces[i]; }, shape.Product(0, axis), x);
  }
  context.SetOutput(0, std::move(x));
  return OkStatus();
}

Status MirrorPadGrad(KernelContext& context) {
  Tensor x = context.TakeInput(0);
  for (int axis = 0; axis < x.rank(); ++axis) {
    SHOAL_ASSIGN_OR_RETURN(const Margins margins, MarginsOf(context.input(1), axis));
    SHOAL_ASSIGN_OR_RETURN(const int64_t size,
                           UnmirroredSize(context.attrs(), x.dim(axis), margins));
    if (size == x.dim(axis)) continue;
    Tensor inside = AxisRun{axis, margins.before, size}.Of(x);
    if (!inside.IsExclusive()) inside = inside.Copy();
    int64_t start = 0;
    for (const AxisRun& shown : Reflections(context.attrs(), axis, size, margins)) {
      Tensor margin = AxisRun{axis, start, shown.count}.Of(x);
      start = margins.before + size;
      if (margin.size() == 0) continue;
      WriteWindow(MapElements(simd::Op::kAdd, std::move(margin), shown.Of(inside)),
                  shown.In(inside), inside);
    }
    x = std::move(inside);
  }
  context.SetOutput(0, std::move(x));
  return OkStatus();
}

OpBuilder DefinePadding(OpRegistry& ops, const char* name, std::string_view doc,
                        TypeSet types = kAllTypes) {
  return ops.Define(name, doc)
      .In("input", "T")
      .In("paddings", "Tpaddings")
      .Out("output", "T")
      .TypeAttr("T", types)
      .TypeAttr("Tpaddings", kIndexTypes, DType::kInt32);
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
  DefinePadding(ops, "Pad", "Adds zeros before and after each axis.")
      .Shape(PadShape<PaddedSize>)
      .Cpu(Pad);
  DefinePadding(ops, "PadV2", "Adds `constant_values` before and after each axis.")
      .In("constant_values", "T")
      .Shape(PadShape<PaddedSize>)
      .Cpu(Pad);
  DefinePadding(ops, "MirrorPad", "Adds mirror images before and after each axis.")
      .Attr("mode", AttrKind::kString)
      .Shape(PadShape<MirroredSize>)
      .Cpu(MirrorPad);
  DefinePadding(ops, "MirrorPadGrad", "Folds each margin back, and adds it to what it mirrors.",
                kNumberTypes)
      .Attr("mode", AttrKind::kString)
      .Shape(PadShape<UnmirroredSize>)
      .Cpu(MirrorPadGrad);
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
