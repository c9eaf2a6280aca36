// Variables, and the ops that read or update one whole. Most ops come as twins: one takes a ref and
// passes it on, the other takes a handle and has no output.

#include <memory>

#include "kernel/array_shapes.h"
#include "kernel/op_registry.h"
#include "ops/state/families.h"
#include "ops/support/handle_kernel.h"
#include "simd/accumulate.h"
#include "state/variable.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

std::shared_ptr<VariableCell> FindOrCreateCell(const KernelNode& node, const ResourceKey& key) {
  return std::static_pointer_cast<VariableCell>(
      node.scope->shared->FindOrCreate(key, [] { return std::make_shared<VariableCell>(); }));
}

// The first Variable op could not tell a scalar's shape from an unknown one.
template <bool kScalarMeansUnknown>
PartialShape DeclaredShape(const Attrs& attrs) {
  const PartialShape& shape = attrs["shape"].AsShape();
  return kScalarMeansUnknown && shape.rank() == 0 ? PartialShape::Unknown() : shape;
}

template <bool kScalarMeansUnknown>
Status RefVariableShape(ShapeContext& context) {
  context.set_output(0, DeclaredShape<kScalarMeansUnknown>(context.attrs()));
  return OkStatus();
}

template <bool kScalarMeansUnknown>
class RefVariable final : public Kernel {
 public:
  explicit RefVariable(const KernelNode& node)
      : cell_(FindOrCreateCell(node, node.KeyFromAttrs(VariableCell::kRefKind).ValueOrThrow())) {
    cell_->Declare(DeclaredShape<kScalarMeansUnknown>(node.attrs));
  }

  Status Compute(KernelContext& context) override {
    context.SetOutput(0, cell_.get());
    return OkStatus();
  }
  VariableCell* FixedVariable() const override { return cell_.get(); }

 private:
  std::shared_ptr<VariableCell> cell_;
};

Status VarHandleShape(ShapeContext& context) {
  context.set_handle_shapes(0, {context.attrs()["shape"].AsShape()});
  return ScalarOutputs(context);
}

class VarHandle final : public HandleKernel {
 public:
  explicit VarHandle(const KernelNode& /*node*/) {}

 private:
  Result<std::shared_ptr<Resource>> Open(const KernelNode& node) const override {
    SHOAL_ASSIGN_OR_RETURN(ResourceKey key, node.KeyFromAttrs(VariableCell::kResourceKind));
    key.name = node.attrs["shared_name"].AsString();
    return FindOrCreateCell(node, key);
  }
};

Status ReadVariableShape(ShapeContext& context) {
  context.set_output(0, HeldShape(context, 0));
  return OkStatus();
}

Status ReadVariable(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(VariableCell * variable, context.InputVariable(0));
  SHOAL_ASSIGN_OR_RETURN(Tensor value, variable->Read(OutputType(context)));
  context.SetOutput(0, std::move(value));
  return OkStatus();
}

Status IsInitialized(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const Table* variable, context.InputTable(0));
  context.SetOutput(0, Tensor::Scalar(variable->IsInitialized()));
  return OkStatus();
}

Status VariableShapeShape(ShapeContext& context) {
  context.set_output(0, {HeldShape(context, 0).rank()});
  return OkStatus();
}

Status VariableShape(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const Table* variable, context.InputTable(0));
  SHOAL_ASSIGN_OR_RETURN(const Shape shape, variable->ShapeOfValue());
  context.SetOutput(0, IndexVector(OutputType(context), shape.dims()));
  return OkStatus();
}

Status ShapeMismatch(const PartialShape& variable, const PartialShape& value) {
  return InvalidArgument("the shapes must match, but the variable has ", variable,
                         " and the value has ", value);
}

// For an op whose value, input 1, must have the variable's shape.
Status UpdateShape(ShapeContext& context) {
  const bool is_ref = context.num_outputs() == 1;
  const PartialShape variable = is_ref ? context.input(0) : HeldShape(context, 0);
  const std::optional<PartialShape> shape = variable.Merge(context.input(1));
  if (!shape) return ShapeMismatch(variable, context.input(1));
  if (is_ref) context.set_output(0, *shape);
  return OkStatus();
}

Status AssignShape(ShapeContext& context) {
  if (context.attrs()["validate_shape"].AsBool()) return UpdateShape(context);
  context.set_output(0, context.input(1));
  return OkStatus();
}

class Assign final : public Kernel {
 public:
  explicit Assign(const KernelNode& node) : checks_shape_(node.attrs["validate_shape"].AsBool()) {}

  Status Compute(KernelContext& context) override {
    SHOAL_ASSIGN_OR_RETURN(VariableCell * variable, context.InputVariable(0));
    const Tensor& value = context.input(1);
    VariableCell::UpdateLock lock({variable});
    if (lock.value().has_value()) SHOAL_RETURN_IF_ERROR(lock.Check(value.dtype()));
    if (checks_shape_ && !lock.shape().CouldBe(value.shape())) {
      return ShapeMismatch(lock.shape(), value.shape());
    }
    lock.Assign(context.TakeInput(1));
    if (context.num_outputs() == 1) context.SetOutput(0, variable);
    return OkStatus();
  }

 private:
  bool checks_shape_;
};

template <simd::Op kOp>
Status Update(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(VariableCell * variable, context.InputVariable(0));
  const bool is_ref = context.num_outputs() == 1;
  const Tensor& value = context.input(1);
  VariableCell::UpdateLock lock({variable});
  if (const Status status = lock.Check(value.dtype()); !status.ok()) {
    return is_ref || lock.value().has_value() ? status : NotFound(status.message());
  }
  if (lock.value().shape() != value.shape()) return ShapeMismatch(lock.shape(), value.shape());
  simd::Accumulate(kOp, value.dtype(), lock.Mutable().mutable_raw(), value.raw(), value.size());
  if (is_ref) context.SetOutput(0, variable);
  return OkStatus();
}

Status CountUpToShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 0, "the counter"));
  return ScalarOutputs(context);
}

Status CountUpTo(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(VariableCell * variable, context.InputVariable(0));
  const int64_t limit = context.attrs()["limit"].AsInt();
  VariableCell::UpdateLock lock({variable});
  SHOAL_RETURN_IF_ERROR(lock.Check(OutputType(context)));
  if (lock.value().rank() != 0) {
    return InvalidArgument("the counter must be a scalar, but has shape ", lock.shape());
  }
  if (IndexAt(lock.value()) >= limit) return OutOfRange("Reached limit of ", limit);
  context.SetOutput(0, lock.value());
  const int64_t next = IndexAt(lock.value()) + 1;
  lock.Assign(IndexTensor(OutputType(context), {}, {&next, 1}));
  return OkStatus();
}

Status DestroyResource(KernelContext& context) {
  const bool must_exist = !context.attrs()["ignore_lookup_error"].AsBool();
  const Result<Resource*> found = context.InputResource<Resource>(0);
  if (!found.ok()) {
    return must_exist || found.status().code() != Code::kNotFound ? found.status() : OkStatus();
  }
  const Resource& resource = **found;
  if (const auto* variable = dynamic_cast<const VariableCell*>(&resource);
      must_exist && variable != nullptr && !variable->IsInitialized()) {
    return NotFound("variable '", resource.key().name, "' does not exist");
  }
  const TaskScope& scope = *context.node().scope;
  for (ResourceStore* store :
       {scope.shared.get(), scope.session.get(), &context.step_resources()}) {
    if (store == resource.store()) store->Erase(resource.key());
  }
  return OkStatus();
}

// A read never copies, so there is nothing to turn off.
Status DisableCopyOnRead(KernelContext& context) { return context.InputVariable(0).status(); }

OpBuilder Declaration(OpBuilder op) {
  return op.Attr("shape", AttrKind::kShape)
      .TypeAttr("dtype")
      .Attr("container", "")
      .Attr("shared_name", "")
      .Stateful()
      .DeclaresVariable()
      .ConstantCost()
      .KernelChecksShapes();
}

OpBuilder OnHandle(OpBuilder op, std::string_view input = "resource") {
  return op.In(input, DType::kResource).Stateful().KernelChecksShapes();
}

// Every update is atomic, so `use_locking` changes nothing.
OpBuilder RefUpdate(OpBuilder op, TypeSet types, bool use_locking) {
  return op.In("ref", Ref("T"))
      .In("value", "T")
      .Out("output_ref", Ref("T"))
      .TypeAttr("T", types)
      .Attr("use_locking", use_locking)
      .KernelChecksShapes();
}

OpBuilder HandleUpdate(OpBuilder op, TypeSet types) {
  return OnHandle(op).In("value", "dtype").TypeAttr("dtype", types).Shape(UpdateShape);
}

}  // namespace

void DefineVariableOps(OpRegistry& ops) {
  Declaration(ops.Define("VariableV2", "A variable, whose ref other ops read or update."))
      .Out("ref", Ref("dtype"))
      .Shape(RefVariableShape<false>)
      .Cpu<RefVariable<false>>();
  Declaration(ops.Define("Variable", "VariableV2, but that a scalar shape means any shape."))
      .Out("ref", Ref("dtype"))
      .Shape(RefVariableShape<true>)
      .Cpu<RefVariable<true>>();
  RefUpdate(ops.Define("Assign", "Sets a ref variable to `value`."), kAllTypes, true)
      .Attr("validate_shape", true)
      .Shape(AssignShape)
      .Cpu<Assign>();
  RefUpdate(ops.Define("AssignAdd", "Adds `value` to a ref variable."), kNumberTypes, false)
      .Shape(UpdateShape)
      .Cpu(Update<simd::Op::kAdd>);
  RefUpdate(ops.Define("AssignSub", "Subtracts `value` from a ref variable."), kNumberTypes, false)
      .Shape(UpdateShape)
      .Cpu(Update<simd::Op::kSub>);
  ops.Define("IsVariableInitialized", "Whether a ref variable has a value.")
      .In("ref", Ref("dtype"))
      .Out("is_initialized", DType::kBool)
      .TypeAttr("dtype")
      .Shape(ScalarOutputs)
      .Cpu(IsInitialized)
      .ConstantCost()
      .KernelChecksShapes();
  ops.Define("CountUpTo", "Outputs a ref counter and raises it by one; fails at `limit`.")
      .In("ref", Ref("T"))
      .Out("output", "T")
      .Attr("limit", AttrKind::kInt)
      .TypeAttr("T", kIndexTypes)
      .Shape(CountUpToShape)
      .Cpu(CountUpTo)
      .KernelChecksShapes();

  Declaration(ops.Define("VarHandleOp", "The handle of a variable."))
      .Out("resource", DType::kResource)
      .Attr("debug_name", "")
      .Attr("allowed_devices", std::vector<std::string>())
      .Shape(VarHandleShape)
      .Cpu<VarHandle>();
  OnHandle(ops.Define("ReadVariableOp", "A variable's value, which later updates leave alone."))
      .Out("value", "dtype")
      .TypeAttr("dtype")
      .Shape(ReadVariableShape)
      .Effects(OpEffects::kReadsState)
      .Cpu(ReadVariable)
      .ConstantCost();
  HandleUpdate(ops.Define("AssignVariableOp", "Sets a variable to `value`."), kAllTypes)
      .Attr("validate_shape", false)
      .Cpu<Assign>();
  HandleUpdate(ops.Define("AssignAddVariableOp", "Adds `value` to a variable."), kNumberTypes)
      .Cpu(Update<simd::Op::kAdd>);
  HandleUpdate(ops.Define("AssignSubVariableOp", "Subtracts `value` from a variable."),
               kNumberTypes)
      .Cpu(Update<simd::Op::kSub>);
  OnHandle(ops.Define("VarIsInitializedOp", "Whether a variable has a value."))
      .Out("is_initialized", DType::kBool)
      .Shape(ScalarOutputs)
      .Cpu(IsInitialized)
      .ConstantCost();
  OnHandle(ops.Define("VariableShape", "The shape of a variable's value."), "input")
      .Out("output", "out_type")
      .TypeAttr("out_type", kIndexTypes, DType::kInt32)
      .Shape(VariableShapeShape)
      .Cpu(VariableShape)
      .ConstantCost();
  OnHandle(ops.Define("ResourceCountUpTo", "Outputs a counter and raises it; fails at `limit`."))
      .Out("output", "T")
      .Attr("limit", AttrKind::kInt)
      .TypeAttr("T", kIndexTypes)
      .Shape(CountUpToShape)
      .Cpu(CountUpTo);
  OnHandle(ops.Define("DestroyResourceOp", "Frees a resource; a variable becomes uninitialised."))
      .Attr("ignore_lookup_error", true)
      .Shape(ScalarOutputs)
      .Cpu(DestroyResource);
  OnHandle(ops.Define("DisableCopyOnRead", "Does nothing, as reading a variable never copies it."))
      .Shape(ScalarOutputs)
      .Cpu(DisableCopyOnRead);
}

}  // namespace shoal
