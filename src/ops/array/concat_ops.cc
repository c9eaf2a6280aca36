// Ops that join tensors along an axis, and those that take them apart again.

#include <algorithm>
#include <vector>

#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "kernel/op_registry.h"
#include "kernel/window.h"
#include "ops/array/families.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

// Joins `count` inputs from `first` on into the output, along the output's `axis`.
Status JoinInputs(KernelContext& context, int first, int count, int64_t axis) {
  Shape shape = context.output_shape();
  SHOAL_ASSIGN_OR_RETURN(const int front_axes, NormalizeAxis(axis, shape.rank()));
  const auto piece = [&](int64_t i) -> const Tensor& {
    return context.input(first + static_cast<int>(i));
  };
  if (piece(0).size() == shape.num_elements()) {
    context.SetOutput(0, piece(0).Reshaped(std::move(shape)));
    return OkStatus();
  }
  const int64_t rows = shape.Product(0, front_axes);
  JoinPieces(count, piece, rows, context.Allocate(0, std::move(shape)));
  return OkStatus();
}

// ConcatV2 takes its axis last and Concat first.
template <bool kAxisFirst>
Status ConcatShape(ShapeContext& context) {
  const int first = kAxisFirst ? 1 : 0;
  const int end = first + context.num_inputs() - 1;
  SHOAL_ASSIGN_OR_RETURN(const std::optional<int64_t> given_axis,
                         KnownIndex(context, kAxisFirst ? 0 : end, "axis"));
  int rank = -1;
  for (int i = first; i < end && rank < 0; ++i) rank = context.input(i).rank();
  if (rank < 0) return OkStatus();
  if (rank == 0) return InvalidArgument("scalars cannot be concatenated; stack them instead");
  std::vector<int64_t> sizes(rank, kUnknownDim);
  if (given_axis) {
    SHOAL_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(*given_axis, rank));
    sizes[axis] = 0;
    for (int i = first; i < end; ++i) {
      const PartialShape piece = context.input(i);
      bool fits = !piece.has_rank() || piece.rank() == rank;
      for (int a = 0; a < rank && fits; ++a) fits = a == axis || MergeSize(sizes[a], piece.dim(a));
      if (!fits) {
        sizes[axis] = kUnknownDim;
        return InvalidArgument("the inputs may differ only along axis ", axis, ", but input ",
                               i - first, " has shape ", piece, " and the others ",
                               PartialShape(sizes));
      }
      sizes[axis] = AddSizes(sizes[axis], piece.dim(axis));
    }
  }
  context.set_output(0, PartialShape(sizes));
  return OkStatus();
}

template <bool kAxisFirst>
Status Concat(KernelContext& context) {
  const int count = context.num_inputs() - 1;
  return JoinInputs(context, kAxisFirst ? 1 : 0, count,
                    IndexAt(context.input(kAxisFirst ? 0 : count)));
}

Status ConcatOffsetShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 0, "concat_dim"));
  PartialShape shape = {kUnknownDim};
  for (int i = 1; i < context.num_inputs(); ++i) {
    SHOAL_ASSIGN_OR_RETURN(shape, MergeShapes(shape, context.input(i), "the shape vectors"));
  }
  for (int i = 0; i < context.num_outputs(); ++i) context.set_output(i, shape);
  return OkStatus();
}

Status ConcatOffset(KernelContext& context) {
  std::vector<int64_t> common = Indices(context.input(1));
  SHOAL_ASSIGN_OR_RETURN(const int axis,
                         NormalizeAxis(IndexAt(context.input(0)), static_cast<int>(common.size())));
  std::vector<int64_t> offset(common.size());
  for (int i = 0; i < context.num_outputs(); ++i) {
    const std::vector<int64_t> sizes = Indices(context.input(i + 1));
    common[axis] = std::max<int64_t>(sizes[axis], 0);
    if (sizes != common) {
      return InvalidArgument("shape ", i, " is [", StrJoin(sizes, ","), "], but must be [",
                             StrJoin(common, ","), "] to be joined along axis ", axis);
    }
    context.SetOutput(i, IndexVector(OutputType(context), offset));
    offset[axis] = AddSizes(offset[axis], sizes[axis]);
  }
  return OkStatus();
}

Status PackShape(ShapeContext& context) {
  PartialShape shape = context.input(0);
  for (int i = 1; i < context.num_inputs(); ++i) {
    SHOAL_ASSIGN_OR_RETURN(shape, MergeShapes(shape, context.input(i), "all inputs"));
  }
  if (!shape.has_rank()) return OkStatus();
  SHOAL_ASSIGN_OR_RETURN(const int axis,
                         NormalizeAxis(context.attrs()["axis"].AsInt(), shape.rank() + 1));
  shape.Insert(axis, context.num_inputs());
  context.set_output(0, std::move(shape));
  return OkStatus();
}

Status Pack(KernelContext& context) {
  return JoinInputs(context, 0, context.num_inputs(), context.attrs()["axis"].AsInt());
}

Status UnpackShape(ShapeContext& context) {
  PartialShape shape = context.input(0);
  if (!shape.has_rank()) return OkStatus();
  SHOAL_ASSIGN_OR_RETURN(const int axis,
                         NormalizeAxis(context.attrs()["axis"].AsInt(), shape.rank()));
  if (int64_t count = context.num_outputs(); !MergeSize(count, shape.dim(axis))) {
    return InvalidArgument("axis ", axis, " of shape ", shape, " must have size ", count);
  }
  shape.Erase(axis);
  for (int i = 0; i < context.num_outputs(); ++i) context.set_output(i, shape);
  return OkStatus();
}

// Deals `value` out to the outputs along an axis, which they keep or, one index each, lose.
Status SplitIntoOutputs(KernelContext& context, const Tensor& value, int64_t given_axis) {
  SHOAL_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(given_axis, value.rank()));
  Window window(value.shape());
  for (int i = 0; i < context.num_outputs(); ++i) {
    const Shape shape = context.output_shape(i);
    Window::Axis& along = window.axes[axis];
    along.size = shape.rank() == value.rank() ? shape.dim(axis) : 1;
    context.SetOutput(i, ReadWindow(value, window, shape, context.PlaceOf(i, shape)));
    window.offset += along.size * along.step;
  }
  return OkStatus();
}

Status Unpack(KernelContext& context) {
  return SplitIntoOutputs(context, context.input(0), context.attrs()["axis"].AsInt());
}

// The axis to split along; empty if that or the rank is unknown, when the outputs are set to what
// little is known.
Result<std::optional<int>> SplitAxis(ShapeContext& context, const PartialShape& value,
                                     int axis_input) {
  SHOAL_ASSIGN_OR_RETURN(const std::optional<int64_t> given,
                         KnownIndex(context, axis_input, "split_dim"));
  if (!value.has_rank()) return std::optional<int>();
  if (given) {
    SHOAL_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(*given, value.rank()));
    return std::optional(axis);
  }
  for (int i = 0; i < context.num_outputs(); ++i) {
    context.set_output(i, PartialShape::OfRank(value.rank()));
  }
  return std::optional<int>();
}

Status SplitShape(ShapeContext& context) {
  PartialShape shape = context.input(1);
  SHOAL_ASSIGN_OR_RETURN(const std::optional<int> axis, SplitAxis(context, shape, 0));
  if (!axis) return OkStatus();
  if (const int64_t size = shape.dim(*axis); size != kUnknownDim) {
    if (size % context.num_outputs() != 0) {
      return InvalidArgument("axis ", *axis, " of shape ", shape, " cannot be split evenly into ",
                             context.num_outputs(), " parts");
    }
    shape.set_dim(*axis, size / context.num_outputs());
  }
  for (int i = 0; i < context.num_outputs(); ++i) context.set_output(i, shape);
  return OkStatus();
}

Status Split(KernelContext& context) {
  return SplitIntoOutputs(context, context.input(1), IndexAt(context.input(0)));
}

// Checks that `sizes` add up to `total`, and works out the one that is -1 if it can.
Status CompleteSplitSizes(std::vector<int64_t>& sizes, int64_t total) {
  const auto refuse = [&](std::string_view rule) {
    return InvalidArgument("size_splits [", StrJoin(sizes, ","), "] must ", rule);
  };
  int64_t* open = nullptr;
  int64_t sum = 0;
  for (int64_t& size : sizes) {
    if (size < -1 || (size == -1 && open != nullptr)) return refuse("be >= 0, but for one -1");
    if (size == -1) {
      open = &size;
    } else {
      sum = AddSizes(sum, size);
    }
  }
  if (total == kUnknownDim) return OkStatus();
  if (open != nullptr ? sum > total : sum != total) return refuse(StrCat("add up to ", total));
  if (open != nullptr) *open = total - sum;
  return OkStatus();
}

Status SplitVShape(ShapeContext& context) {
  const int count = context.num_outputs();
  if (!context.input(1).CouldBe({count})) {
    return InvalidArgument("size_splits must hold ", count, " sizes, but has shape ",
                           context.input(1));
  }
  PartialShape shape = context.input(0);
  SHOAL_ASSIGN_OR_RETURN(const std::optional<int> axis, SplitAxis(context, shape, 2));
  if (!axis) return OkStatus();
  std::vector<int64_t> sizes(count, kUnknownDim);
  if (const Tensor* given = context.value(1)) {
    sizes = Indices(*given);
    SHOAL_RETURN_IF_ERROR(CompleteSplitSizes(sizes, shape.dim(*axis)));
  }
  for (int i = 0; i < count; ++i) {
    shape.set_dim(*axis, sizes[i]);
    context.set_output(i, shape);
  }
  return OkStatus();
}

Status SplitV(KernelContext& context) {
  return SplitIntoOutputs(context, context.input(0), IndexAt(context.input(2)));
}

}  // namespace

void DefineConcatOps(OpRegistry& ops) {
  ops.Define("ConcatV2", "Joins `values` along `axis`.")
      .In("values", Repeated("N", "T"))
      .In("axis", "Tidx")
      .Out("output", "T")
      .CountAttr("N", 2)
      .TypeAttr("T")
      .TypeAttr("Tidx", kIndexTypes, DType::kInt32)
      .Shape(ConcatShape<false>)
      .Cpu(Concat<false>);
  ops.Define("Concat", "Joins `values` along the axis `concat_dim`.")
      .In("concat_dim", DType::kInt32)
      .In("values", Repeated("N", "T"))
      .Out("output", "T")
      .CountAttr("N", 2)
      .TypeAttr("T")
      .Shape(ConcatShape<true>)
      .Cpu(Concat<true>);
  ops.Define("ConcatOffset", "Where tensors of these shapes would begin in their concatenation.")
      .In("concat_dim", DType::kInt32)
      .In("shape", Repeated("N", "shape_type"))
      .Out("offset", Repeated("N", "shape_type"))
      .CountAttr("N", 2)
      .TypeAttr("shape_type", kIndexTypes, DType::kInt32)
      .Shape(ConcatOffsetShape)
      .Cpu(ConcatOffset);
  ops.Define("Pack", "Stacks tensors of one shape along a new axis.")
      .In("values", Repeated("N", "T"))
      .Out("output", "T")
      .CountAttr("N")
      .TypeAttr("T")
      .Attr("axis", 0)
      .Shape(PackShape)
      .Cpu(Pack);
  ops.Define("Unpack", "One output for each index of `axis`, without that axis.")
      .In("value", "T")
      .Out("output", Repeated("num", "T"))
      .CountAttr("num", 0)
      .TypeAttr("T")
      .Attr("axis", 0)
      .Shape(UnpackShape)
      .Cpu(Unpack);
  ops.Define("Split", "Cuts `value` into equal parts along the axis `split_dim`.")
      .In("split_dim", DType::kInt32)
      .In("value", "T")
      .Out("output", Repeated("num_split", "T"))
      .CountAttr("num_split")
      .TypeAttr("T")
      .Shape(SplitShape)
      .Cpu(Split);
  ops.Define("SplitV", "Cuts `value` into parts of the given sizes, of which one may be -1.")
      .In("value", "T")
      .In("size_splits", "Tlen")
      .In("split_dim", DType::kInt32)
      .Out("output", Repeated("num_split", "T"))
      .CountAttr("num_split")
      .TypeAttr("T")
      .TypeAttr("Tlen", kIndexTypes, DType::kInt64)
      .Shape(SplitVShape)
      .Cpu(SplitV);
}

}  // namespace shoal
