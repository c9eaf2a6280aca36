// Ops that read or write a box of evenly spaced elements.

#include <vector>

#include "kernel/array_shapes.h"
#include "kernel/op_registry.h"
#include "kernel/window.h"
#include "ops/array/families.h"
#include "ops/array/strided_slice.h"
#include "state/variable.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

// The common length of the `count` vectors from input 1 on, or kUnknownDim.
Result<int64_t> CommonLength(ShapeContext& context, int count, std::string_view what) {
  PartialShape shape = {kUnknownDim};
  for (int i = 1; i <= count; ++i) {
    SHOAL_ASSIGN_OR_RETURN(const PartialShape each, InputOfRank(context, i, 1, what));
    SHOAL_ASSIGN_OR_RETURN(shape, MergeShapes(shape, each, what));
  }
  return shape.dim(0);
}

// How many indices Slice takes from an axis. `begin` is 0 if only `size` is known.
Result<int64_t> SliceSize(int axis, int64_t axis_size, int64_t begin, int64_t size) {
  const bool bounded = axis_size != kUnknownDim;
  if (begin < 0 || (bounded && begin > axis_size)) {
    return InvalidArgument("begin[", axis, "] = ", begin, " lies outside its axis");
  }
  const int64_t left = bounded ? axis_size - begin : kUnknownDim;
  if (size < -1) return InvalidArgument("size[", axis, "] must be >= -1, but is ", size);
  if (bounded && size > left) {
    return InvalidArgument("size[", axis, "] must be in [0, ", left, "], but is ", size);
  }
  return size == -1 ? left : size;
}

Status SliceShape(ShapeContext& context) {
  const PartialShape input = context.input(0);
  SHOAL_ASSIGN_OR_RETURN(int64_t rank, CommonLength(context, 2, "begin and size"));
  if (!MergeSize(rank, input.rank()) || rank > kMaxRank) {
    return InvalidArgument("begin and size have ", rank, " elements, but the input has shape ",
                           input);
  }
  if (rank == kUnknownDim) return OkStatus();
  PartialShape shape = PartialShape::OfRank(static_cast<int>(rank));
  const Tensor* begin = context.value(1);
  if (const Tensor* sizes = context.value(2)) {
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t size = IndexAt(*sizes, axis);
      if (begin == nullptr && size == -1) continue;
      const int64_t start = begin != nullptr ? IndexAt(*begin, axis) : 0;
      SHOAL_ASSIGN_OR_RETURN(const int64_t taken, SliceSize(axis, input.dim(axis), start, size));
      shape.set_dim(axis, taken);
    }
  } else {
    SHOAL_ASSIGN_OR_RETURN(const PartialShape known, context.ValueAsShape(2));
    shape = known.has_rank() ? known : shape;
  }
  context.set_output(0, std::move(shape));
  return OkStatus();
}

Status Slice(KernelContext& context) {
  const Tensor& input = context.input(0);
  Shape shape = context.output_shape();
  Window window(input.shape());
  for (int axis = 0; axis < input.rank(); ++axis) {
    // Checked again, as `begin` may lie in memory that a peer can write.
    const int64_t begin = IndexAt(context.input(1), axis);
    SHOAL_RETURN_IF_ERROR(SliceSize(axis, input.dim(axis), begin, shape.dim(axis)).status());
    window.Narrow(axis, begin, shape.dim(axis));
  }
  context.SetOutput(0, ReadWindow(input, window, std::move(shape)));
  return OkStatus();
}

constexpr std::string_view kBoundsName = "begin, end and strides";

// The shape that the subscript in inputs 1 to 3 takes from `input`.
Result<PartialShape> SubscriptedShape(ShapeContext& context, const PartialShape& input) {
  SHOAL_ASSIGN_OR_RETURN(const int64_t length, CommonLength(context, 3, kBoundsName));
  if (!input.has_rank() || length == kUnknownDim) return PartialShape::Unknown();
  const Subscript::Bounds bounds = {length, context.value(1), context.value(2), context.value(3)};
  SHOAL_ASSIGN_OR_RETURN(Subscript::Selection selection,
                         Subscript(context.attrs()).Select(input, bounds));
  return std::move(selection.shape);
}

Status StridedSliceShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(PartialShape shape, SubscriptedShape(context, context.input(0)));
  context.set_output(0, std::move(shape));
  return OkStatus();
}

Status StridedSliceGradShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(PartialShape shape, KnownSizes(context, 0, "shape"));
  SHOAL_ASSIGN_OR_RETURN(const PartialShape slice, SubscriptedShape(context, shape));
  SHOAL_RETURN_IF_ERROR(MergeShapes(slice, context.input(4), "the slice and dy").status());
  context.set_output(0, std::move(shape));
  return OkStatus();
}

Status StridedSliceAssignShape(ShapeContext& context) {
  const bool is_ref = context.num_outputs() == 1;
  if (is_ref) context.set_output(0, context.input(0));
  return SubscriptedShape(context, is_ref ? context.input(0) : HeldShape(context, 0)).status();
}

class SubscriptKernel : public Kernel {
 public:
  explicit SubscriptKernel(const KernelNode& node) : subscript_(node.attrs) {}

 protected:
  Result<Subscript::Selection> Select(const KernelContext& context, const Shape& input) const {
    const Tensor& begin = context.input(1);
    const Tensor& end = context.input(2);
    const Tensor& strides = context.input(3);
    if (begin.rank() != 1 || end.shape() != begin.shape() || strides.shape() != begin.shape()) {
      return InvalidArgument(kBoundsName, " must be vectors of one length, but have shapes ",
                             begin.shape(), ", ", end.shape(), " and ", strides.shape());
    }
    return subscript_.Select(input, {begin.size(), &begin, &end, &strides});
  }

 private:
  Subscript subscript_;
};

class StridedSlice final : public SubscriptKernel {
 public:
  using SubscriptKernel::SubscriptKernel;

  Status Compute(KernelContext& context) override {
    const Tensor& input = context.input(0);
    SHOAL_ASSIGN_OR_RETURN(const Subscript::Selection slice, Select(context, input.shape()));
    context.SetOutput(0, ReadWindow(input, slice.WindowOn(input.shape()), slice.shape.ToShape()));
    return OkStatus();
  }
};

class StridedSliceGrad final : public SubscriptKernel {
 public:
  using SubscriptKernel::SubscriptKernel;

  Status Compute(KernelContext& context) override {
    const Tensor& dy = context.input(4);
    const Shape shape = context.output_shape();
    SHOAL_ASSIGN_OR_RETURN(const Subscript::Selection slice, Select(context, shape));
    SHOAL_RETURN_IF_ERROR(MergeShapes(slice.shape, dy.shape(), "the slice and dy").status());
    Tensor out = Tensor::Zeros(dy.dtype(), shape);
    WriteWindow(dy, slice.WindowOn(shape), out);
    context.SetOutput(0, std::move(out));
    return OkStatus();
  }
};

class StridedSliceAssign final : public SubscriptKernel {
 public:
  using SubscriptKernel::SubscriptKernel;

  Status Compute(KernelContext& context) override {
    SHOAL_ASSIGN_OR_RETURN(VariableCell * variable, context.InputVariable(0));
    VariableCell::UpdateLock lock({variable});
    SHOAL_RETURN_IF_ERROR(lock.Check(context.input(4).dtype()));
    const Shape shape = lock.value().shape();
    SHOAL_ASSIGN_OR_RETURN(const Subscript::Selection slice, Select(context, shape));
    SHOAL_ASSIGN_OR_RETURN(const Tensor value, Broadcast(context.input(4), slice.shape.ToShape()));
    WriteWindow(value, slice.WindowOn(shape), lock.MutableForSparseUpdate());
    if (context.num_outputs() == 1) context.SetOutput(0, variable);
    return OkStatus();
  }
};

// Adds what follows the first input of every op that takes a subscript.
OpBuilder WithSubscript(OpBuilder op) {
  return op.In("begin", "Index")
      .In("end", "Index")
      .In("strides", "Index")
      .TypeAttr("T")
      .TypeAttr("Index", kIndexTypes)
      .Attr("begin_mask", 0)
      .Attr("end_mask", 0)
      .Attr("ellipsis_mask", 0)
      .Attr("new_axis_mask", 0)
      .Attr("shrink_axis_mask", 0);
}

}  // namespace

void DefineSliceOps(OpRegistry& ops) {
  ops.Define("Slice", "The box of `size` that starts at `begin`; a size of -1 takes the rest.")
      .In("input", "T")
      .In("begin", "Index")
      .In("size", "Index")
      .Out("output", "T")
      .TypeAttr("T")
      .TypeAttr("Index", kIndexTypes)
      .Shape(SliceShape)
      .Cpu(Slice);
  WithSubscript(ops.Define("StridedSlice", "Subscripts `input` as NumPy's basic indexing does.")
                    .In("input", "T"))
      .Out("output", "T")
      .Shape(StridedSliceShape)
      .Cpu<StridedSlice>()
      .KernelChecksShapes();
  WithSubscript(ops.Define("StridedSliceGrad", "Zeros of `shape`, with `dy` in the slice.")
                    .In("shape", "Index"))
      .In("dy", "T")
      .Out("output", "T")
      .Shape(StridedSliceGradShape)
      .Cpu<StridedSliceGrad>()
      .Cost(CostOfShapeInput<0>);
  WithSubscript(ops.Define("StridedSliceAssign", "Sets a slice of a ref variable to `value`.")
                    .In("ref", Ref("T")))
      .In("value", "T")
      .Out("output_ref", Ref("T"))
      .Shape(StridedSliceAssignShape)
      .Cpu<StridedSliceAssign>()
      .KernelChecksShapes();
  WithSubscript(ops.Define("ResourceStridedSliceAssign", "Sets a slice of a variable to `value`.")
                    .In("ref", DType::kResource))
      .In("value", "T")
      .Stateful()
      .Shape(StridedSliceAssignShape)
      .Cpu<StridedSliceAssign>()
      .KernelChecksShapes();
}

}  // namespace shoal
