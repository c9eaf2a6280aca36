// The ops of TensorArrays. Their `flow` inputs and outputs carry no data; they only give the order.

#include <memory>
#include <numeric>
#include <vector>

#include "base/counted_allocator.h"
#include "base/scratch.h"
#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "kernel/op_registry.h"
#include "kernel/window.h"
#include "ops/flow/families.h"
#include "state/step_resource.h"
#include "state/tensor_array_store.h"
#include "tensor/elements.h"
#include "tensor/storage.h"

namespace shoal {
namespace {

Result<TensorArrayStore*> ArrayOf(KernelContext& context) {
  return context.InputResource<TensorArrayStore>(0);
}

// The flow is each op's last input and, where there is one, its last output.
Status PassFlowOn(KernelContext& context) {
  context.SetOutput(context.num_outputs() - 1, context.TakeInput(context.num_inputs() - 1));
  return OkStatus();
}

Result<int64_t> IndexInput(const KernelContext& context) {
  if (context.input(1).rank() == 0) return context.input(1).data<int32_t>()[0];
  return InvalidArgument("index must be a scalar, but has shape ", context.input(1).shape());
}

Status CreateShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 0, "size"));
  context.set_handle_shapes(0, {context.attrs()["element_shape"].AsShape()});
  return ScalarOutputs(context);
}

Status Create(KernelContext& context) {
  const Attrs& attrs = context.attrs();
  const int64_t size = IndexAt(context.input(0));
  if (size < 0) return InvalidArgument("size must be >= 0, but is ", size);
  const auto array = std::make_shared<TensorArrayStore>(TensorArrayStore::Options{
      .dtype = attrs["dtype"].AsType(),
      .size = size,
      .element_shape = attrs["element_shape"].AsShape(),
      .dynamic_size = attrs["dynamic_size"].AsBool(),
      .clear_after_read = attrs["clear_after_read"].AsBool(),
      .identical_element_shapes = attrs["identical_element_shapes"].AsBool()});
  context.SetOutput(0, AddStepResource(context, TensorArrayStore::kKind, array));
  context.SetOutput(1, Tensor::Scalar(0.0F));
  return OkStatus();
}

Status ReadShape(ShapeContext& context) {
  context.set_output(0, HeldShape(context, 0));
  return CheckScalarInput(context, 1, "index");
}

Status Read(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(TensorArrayStore * array, ArrayOf(context));
  SHOAL_ASSIGN_OR_RETURN(const int64_t index, IndexInput(context));
  SHOAL_ASSIGN_OR_RETURN(Tensor value, array->Read(OutputType(context), index));
  context.SetOutput(0, std::move(value));
  return OkStatus();
}

Status CheckElementShape(const ShapeContext& context, const PartialShape& shape) {
  return MergeShapes(HeldShape(context, 0), shape, "the elements and the value").status();
}

Status WriteShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 1, "index"));
  SHOAL_RETURN_IF_ERROR(CheckElementShape(context, context.input(2)));
  return ScalarOutputs(context);
}

Status Write(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(TensorArrayStore * array, ArrayOf(context));
  SHOAL_ASSIGN_OR_RETURN(const int64_t index, IndexInput(context));
  SHOAL_RETURN_IF_ERROR(array->Write(index, KeepInput(context.TakeInput(2))));
  return PassFlowOn(context);
}

// Sets output 0 to the pieces, one after another, under a first axis of `rows`. With no pieces, the
// rest of the shape can come only from `row_shape`.
Status OutputJoined(KernelContext& context, std::span<const Tensor> pieces, int64_t rows,
                    const PartialShape& row_shape) {
  if (!row_shape.IsFullyKnown()) {
    return Unimplemented("the TensorArray has size zero, but its element shape ", row_shape,
                         " is not fully defined; give it an element_shape");
  }
  Tensor& out = context.Allocate(0, WithFirstAxis(rows, row_shape).ToShape());
  JoinPieces(
      std::ssize(pieces), [&](int64_t i) -> const Tensor& { return pieces[i]; }, 1, out);
  return OkStatus();
}

Status GatherShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const PartialShape indices, InputOfRank(context, 1, 1, "indices"));
  SHOAL_ASSIGN_OR_RETURN(
      const PartialShape element,
      MergeShapes(HeldShape(context, 0), context.attrs()["element_shape"].AsShape(),
                  "the elements and element_shape"));
  context.set_output(0, WithFirstAxis(indices.dim(0), element));
  return OkStatus();
}

Status Gather(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(TensorArrayStore * array, ArrayOf(context));
  const DType dtype = OutputType(context);
  SHOAL_ASSIGN_OR_RETURN(
      PartialShape shape,
      array->RefineElementShape(dtype, context.attrs()["element_shape"].AsShape()));
  CountedVector<Tensor> pieces;
  for (const int32_t index : context.input(1).values<int32_t>()) {
    SHOAL_ASSIGN_OR_RETURN(Tensor piece, array->Read(dtype, index));
    SHOAL_ASSIGN_OR_RETURN(shape, MergeShapes(shape, piece.shape(), "the elements to stack"));
    pieces.push_back(std::move(piece));
  }
  return OutputJoined(context, pieces, std::ssize(pieces), shape);
}

Status ScatterShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const PartialShape indices, InputOfRank(context, 1, 1, "indices"));
  SHOAL_ASSIGN_OR_RETURN(const PartialShape element,
                         AxesAfter(context.input(2), indices, "value", "indices"));
  SHOAL_RETURN_IF_ERROR(CheckElementShape(context, element));
  return ScalarOutputs(context);
}

Status Scatter(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(TensorArrayStore * array, ArrayOf(context));
  const std::span<const int32_t> indices = context.input(1).values<int32_t>();
  const Tensor value = KeepInput(context.TakeInput(2));
  for (int64_t row = 0; row < std::ssize(indices); ++row) {
    SHOAL_RETURN_IF_ERROR(array->Write(indices[row], RowOf(value, row)));
  }
  return PassFlowOn(context);
}

Status ConcatShape(ShapeContext& context) {
  const PartialShape& row = context.attrs()["element_shape_except0"].AsShape();
  context.set_output(0, WithFirstAxis(kUnknownDim, row));
  context.set_output(1, {kUnknownDim});
  return OkStatus();
}

Status Concat(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(TensorArrayStore * array, ArrayOf(context));
  SHOAL_ASSIGN_OR_RETURN(const int64_t count, array->ConcatSize());
  PartialShape row_shape = context.attrs()["element_shape_except0"].AsShape();
  CountedVector<Tensor> pieces;
  IndexList lengths;
  int64_t rows = 0;
  for (int64_t index = 0; index < count; ++index) {
    SHOAL_ASSIGN_OR_RETURN(Tensor piece, array->Read(OutputType(context), index));
    SHOAL_ASSIGN_OR_RETURN(const PartialShape row, AxesFrom(piece.shape(), 1, "each element"));
    SHOAL_ASSIGN_OR_RETURN(row_shape, MergeShapes(row_shape, row, "the rows of all elements"));
    lengths.push_back(piece.dim(0));
    rows = AddSizes(rows, piece.dim(0));
    pieces.push_back(std::move(piece));
  }
  context.SetOutput(1, IndexVector(DType::kInt64, lengths));
  return OutputJoined(context, pieces, rows, row_shape);
}

Status SplitShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(AxesFrom(context.input(1), 1, "value").status());
  SHOAL_RETURN_IF_ERROR(InputOfRank(context, 2, 1, "lengths").status());
  return ScalarOutputs(context);
}

Status Split(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(TensorArrayStore * array, ArrayOf(context));
  const Tensor value = KeepInput(context.TakeInput(1));
  SHOAL_ASSIGN_OR_RETURN(const IndexList lengths,
                         CheckedIndices(context.input(2), value.dim(0) + 1, "lengths"));
  if (const int64_t sum = std::accumulate(lengths.begin(), lengths.end(), int64_t{0}, AddSizes);
      sum != value.dim(0)) {
    return InvalidArgument("the lengths add up to ", sum, ", but value has shape ", value.shape());
  }
  SHOAL_RETURN_IF_ERROR(array->BeginSplit(std::ssize(lengths)));
  int64_t row = 0;
  for (int64_t index = 0; index < std::ssize(lengths); row += lengths[index++]) {
    SHOAL_RETURN_IF_ERROR(array->Write(index, value.Rows(row, row + lengths[index])));
  }
  return PassFlowOn(context);
}

Status Size(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const TensorArrayStore* array, ArrayOf(context));
  SHOAL_ASSIGN_OR_RETURN(const int64_t size, array->Size());
  context.SetOutput(0, Tensor::Scalar(static_cast<int32_t>(size)));
  return OkStatus();
}

Status GradShape(ShapeContext& context) {
  PartialShape prefix;
  if (context.num_inputs() == 3) {
    SHOAL_ASSIGN_OR_RETURN(prefix, KnownSizes(context, 2, "shape_to_prepend"));
  }
  context.set_handle_shapes(0, {prefix.Concat(HeldShape(context, 0))});
  return ScalarOutputs(context);
}

class Grad final : public Kernel {
 public:
  explicit Grad(const KernelNode& node) : source_(node.attrs["source"].AsString()) {}

  Status Compute(KernelContext& context) override {
    SHOAL_ASSIGN_OR_RETURN(TensorArrayStore * array, ArrayOf(context));
    const Shape prefix = context.num_inputs() == 3 ? Shape(Indices(context.input(2))) : Shape();
    const auto add = [&](const std::shared_ptr<Resource>& gradient) {
      return AddStepResource(context, TensorArrayStore::kKind, gradient);
    };
    SHOAL_ASSIGN_OR_RETURN(Tensor handle, array->Gradient(source_, prefix, add));
    context.SetOutput(0, std::move(handle));
    context.SetOutput(1, context.TakeInput(1));
    return OkStatus();
  }

 private:
  std::string source_;
};

Status Close(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(TensorArrayStore * array, ArrayOf(context));
  array->Clear();
  return OkStatus();
}

// The elements cannot be seen from here, so a join is taken to be too long for a network thread.
int64_t JoinCost(const KernelContext& /*context*/) { return int64_t{1} << 20; }

OpBuilder OnArray(OpBuilder op) { return op.In("handle", DType::kResource).Stateful(); }

OpBuilder Reading(OpBuilder op) {
  return op.In("flow_in", DType::kFloat32).Out("value", "dtype").TypeAttr("dtype");
}

OpBuilder Writing(OpBuilder op) {
  return op.In("flow_in", DType::kFloat32).Out("flow_out", DType::kFloat32).TypeAttr("T");
}

OpBuilder Differentiating(OpBuilder op) {
  return OnArray(op)
      .In("flow_in", DType::kFloat32)
      .Out("grad_handle", DType::kResource)
      .Out("flow_out", DType::kFloat32)
      .Attr("source", AttrKind::kString)
      .Shape(GradShape)
      .Cpu<Grad>();
}

}  // namespace

void DefineTensorArrayOps(OpRegistry& ops) {
  ops.Define("TensorArrayV3", "A new array of `size` tensors, which ends with the step.")
      .In("size", DType::kInt32)
      .Out("handle", DType::kResource)
      .Out("flow", DType::kFloat32)
      .TypeAttr("dtype")
      .Attr("element_shape", PartialShape::Unknown())
      .Attr("dynamic_size", false)
      .Attr("clear_after_read", true)
      .Attr("identical_element_shapes", false)
      .Attr("tensor_array_name", "")
      .Stateful()
      .Shape(CreateShape)
      .Cpu(Create);

  Reading(OnArray(ops.Define("TensorArrayReadV3", "The element at `index`."))
              .In("index", DType::kInt32))
      .Shape(ReadShape)
      .Cpu(Read)
      .KernelChecksShapes();
  Reading(OnArray(ops.Define("TensorArrayGatherV3", "Stacks the elements at `indices`."))
              .In("indices", DType::kInt32))
      .Attr("element_shape", PartialShape::Unknown())
      .Shape(GatherShape)
      .Cpu(Gather)
      .Cost(JoinCost);
  Reading(OnArray(ops.Define("TensorArrayConcatV3", "Joins the elements along their first axis.")))
      .Out("lengths", DType::kInt64)
      .Attr("element_shape_except0", PartialShape::Unknown())
      .Shape(ConcatShape)
      .Cpu(Concat)
      .Cost(JoinCost);

  Writing(OnArray(ops.Define("TensorArrayWriteV3", "Sets the element at `index`."))
              .In("index", DType::kInt32)
              .In("value", "T"))
      .Shape(WriteShape)
      .Cpu(Write)
      .KernelChecksShapes();
  Writing(OnArray(ops.Define("TensorArrayScatterV3", "Writes each row of `value` to its index."))
              .In("indices", DType::kInt32)
              .In("value", "T"))
      .Shape(ScatterShape)
      .Cpu(Scatter);
  Writing(OnArray(ops.Define("TensorArraySplitV3", "Cuts `value` into elements of these lengths."))
              .In("value", "T")
              .In("lengths", DType::kInt64))
      .Shape(SplitShape)
      .Cpu(Split);

  OnArray(ops.Define("TensorArraySizeV3", "How many elements the array has."))
      .In("flow_in", DType::kFloat32)
      .Out("size", DType::kInt32)
      .Shape(ScalarOutputs)
      .Cpu(Size);
  Differentiating(
      ops.Define("TensorArrayGradV3", "The array that sums this one's gradients for `source`."))
      .KernelChecksShapes();
  Differentiating(ops.Define("TensorArrayGradWithShape",
                             "TensorArrayGradV3, with more axes in front of each element."))
      .In("shape_to_prepend", DType::kInt32);
  OnArray(ops.Define("TensorArrayCloseV3", "Frees an array before its step ends."))
      .Shape(ScalarOutputs)
      .Cpu(Close);
}

}  // namespace shoal
