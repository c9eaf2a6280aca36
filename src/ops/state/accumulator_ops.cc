// The ops of conditional accumulators. One is named either by a resource handle or, in the older
// ops, by a ref to two strings: its container and its name.

#include <memory>
#include <string>

#include "kernel/array_shapes.h"
#include "kernel/op_registry.h"
#include "ops/state/families.h"
#include "ops/support/handle_kernel.h"
#include "state/accumulator.h"
#include "state/variable.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

std::string DescribeAccumulator(const GradientAccumulator::Spec& spec) {
  return StrCat("the ", spec.takes_mean ? "mean" : "sum", " of ",
                spec.is_sparse ? "sparse " : "dense ", spec.dtype, " gradients");
}

Result<ResourceKey> KeyOf(const KernelNode& node) {
  SHOAL_ASSIGN_OR_RETURN(ResourceKey key, node.KeyFromAttrs(GradientAccumulator::kKind));
  // Two strings cannot say which store is meant, so a private name must differ from shared ones.
  if (node.attrs["shared_name"].AsString().empty()) key.name.insert(0, "_");
  return key;
}

Result<bool> TakesMean(const Attrs& attrs) {
  const std::string& reduction = attrs["reduction_type"].AsString();
  if (reduction == "MEAN" || reduction == "SUM") return reduction == "MEAN";
  return InvalidArgument("reduction_type must be MEAN or SUM, not '", reduction, "'");
}

class AccumulatorHandle : public HandleKernel {
 public:
  explicit AccumulatorHandle(const KernelNode& node, bool is_sparse = false)
      : spec_{node.attrs["dtype"].AsType(), node.attrs["shape"].AsShape(), is_sparse} {
    // No sparse gradient is a scalar. SyncReplicasOptimizer says so when it means any shape.
    if (is_sparse && spec_.shape.rank() == 0) spec_.shape = PartialShape::Unknown();
    spec_.takes_mean = TakesMean(node.attrs).ValueOrThrow();
    const AttrValue* takes_any_key = node.attrs.Find("takes_any_key");
    spec_.takes_any_key = takes_any_key != nullptr && takes_any_key->AsBool();
  }

 private:
  Result<std::shared_ptr<Resource>> Open(const KernelNode& node) const override {
    SHOAL_ASSIGN_OR_RETURN(const ResourceKey key, KeyOf(node));
    const auto accumulator =
        std::static_pointer_cast<GradientAccumulator>(StoreOf(node).FindOrCreate(
            key, [&] { return std::make_shared<GradientAccumulator>(spec_); }));
    if (DescribeAccumulator(accumulator->spec()) == DescribeAccumulator(spec_)) return accumulator;
    return InvalidArgument("shared accumulator '", key.name, "' takes ",
                           DescribeAccumulator(accumulator->spec()), ", but this graph asks for ",
                           DescribeAccumulator(spec_));
  }

  GradientAccumulator::Spec spec_;
};

template <bool kSparse>
class AccumulatorRef final : public AccumulatorHandle {
 public:
  explicit AccumulatorRef(const KernelNode& node) : AccumulatorHandle(node, kSparse) {
    const ResourceKey key = KeyOf(node).ValueOrThrow();
    VariableCell::UpdateLock({&names_}).Assign(
        Tensor::Vector<std::string>({key.container, key.name}));
  }

  Status Compute(KernelContext& context) override {
    context.SetOutput(0, &names_);
    return Handle(context.node()).status();
  }

 private:
  VariableCell names_;
};

Status RefShape(ShapeContext& context) {
  context.set_output(0, {2});
  return TakesMean(context.attrs()).status();
}

Status AccumulatorHandleShape(ShapeContext& context) {
  context.set_output(0, {});
  return TakesMean(context.attrs()).status();
}

Result<std::shared_ptr<GradientAccumulator>> AccumulatorOf(KernelContext& context) {
  if (!context.node().types.inputs[0].is_ref) {
    SHOAL_ASSIGN_OR_RETURN(Resource * found, context.InputResource<GradientAccumulator>(0));
    return std::static_pointer_cast<GradientAccumulator>(found->shared_from_this());
  }
  SHOAL_ASSIGN_OR_RETURN(VariableCell * cell, context.InputVariable(0));
  SHOAL_ASSIGN_OR_RETURN(const Tensor names, cell->Read(DType::kString));
  if (names.size() != 2) {
    return InvalidArgument("handle must hold two strings, but has shape ", names.shape());
  }
  const ResourceKey key = {names.strings()[0].str(), std::string(GradientAccumulator::kKind),
                           names.strings()[1].str()};
  const TaskScope& scope = *context.node().scope;
  for (const ResourceStore* store : {scope.shared.get(), scope.session.get()}) {
    if (auto found = store->Find(key)) return std::static_pointer_cast<GradientAccumulator>(found);
  }
  return NotFound("accumulator '", key.name, "' does not exist in container '", key.container, "'");
}

// The same, provided that it takes such gradients.
Result<std::shared_ptr<GradientAccumulator>> AccumulatorOf(KernelContext& context, bool is_sparse) {
  SHOAL_ASSIGN_OR_RETURN(const auto accumulator, AccumulatorOf(context));
  GradientAccumulator::Spec wanted = accumulator->spec();
  const DType dtype = context.attrs()["dtype"].AsType();
  if (wanted.dtype == dtype && wanted.is_sparse == is_sparse) return accumulator;
  wanted.dtype = dtype;
  wanted.is_sparse = is_sparse;
  return InvalidArgument("the accumulator takes ", DescribeAccumulator(accumulator->spec()),
                         ", not ", DescribeAccumulator(wanted));
}

Status ApplyGradientShape(ShapeContext& context) {
  return CheckScalarInput(context, 1, "local_step");
}

Status Apply(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const auto accumulator, AccumulatorOf(context, false));
  return accumulator->Apply(IndexAt(context.input(1)), {context.TakeInput(2)});
}

Status SparseApplyShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const PartialShape ids, InputOfRank(context, 2, 1, "gradient_indices"));
  SHOAL_RETURN_IF_ERROR(
      AxesAfter(context.input(3), ids, "gradient_values", "gradient_indices").status());
  return ApplyGradientShape(context);
}

Status SparseApply(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const auto accumulator, AccumulatorOf(context, true));
  if (context.attrs()["has_known_shape"].AsBool()) {
    SHOAL_ASSIGN_OR_RETURN(const PartialShape dense, PartialShapeFromTensor(context.input(4)));
    SHOAL_RETURN_IF_ERROR(accumulator->CheckDenseShape(dense));
  }
  return accumulator->Apply(IndexAt(context.input(1)),
                            {context.TakeInput(3), ScratchIndices(context.input(2))});
}

Status TakeShape(ShapeContext& context) { return CheckScalarInput(context, 1, "num_required"); }

template <bool kSparse>
Status Take(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const auto accumulator, AccumulatorOf(context, kSparse));
  return accumulator->Take(context, IndexAt(context.input(1)));
}

// The sum cannot be seen from here, so dividing it is taken to be too long for a network thread.
int64_t TakeCost(const KernelContext& /*context*/) { return int64_t{1} << 20; }

Status SetStepShape(ShapeContext& context) {
  return CheckScalarInput(context, 1, "new_global_step");
}

Status SetStep(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const auto accumulator, AccumulatorOf(context));
  accumulator->set_step(IndexAt(context.input(1)));
  return OkStatus();
}

Status NumAccumulated(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const auto accumulator, AccumulatorOf(context));
  const int64_t count = accumulator->count();
  context.SetOutput(0, IndexTensor(DType::kInt32, {}, {&count, 1}));
  return OkStatus();
}

OpBuilder AccumulatorCreation(OpBuilder op, ArgType handle) {
  return op.Out("handle", handle)
      .TypeAttr("dtype", kNumberTypes)
      .Attr("shape", AttrKind::kShape)
      .Attr("container", "")
      .Attr("shared_name", "")
      .Attr("reduction_type", "MEAN")
      .Stateful()
      .ConstantCost()
      .KernelChecksShapes();
}

void DefineDenseOps(OpRegistry& ops, const std::string& prefix, ArgType handle) {
  const auto define = [&](const char* name, std::string_view doc) {
    return ops.Define(prefix + name, doc).In("handle", handle).Stateful();
  };
  define("ApplyGradient", "Adds a gradient, unless `local_step` is behind the accumulator's.")
      .In("local_step", DType::kInt64)
      .In("gradient", "dtype")
      .TypeAttr("dtype", kNumberTypes)
      .Shape(ApplyGradientShape)
      .Cpu(Apply);
  define("TakeGradient", "Waits for `num_required` gradients, takes all, and ends the step.")
      .MovesElements()
      .In("num_required", DType::kInt32)
      .Out("average", "dtype")
      .TypeAttr("dtype", kNumberTypes)
      .Shape(TakeShape)
      .Cpu(Take<false>)
      .Cost(TakeCost);
  define("SetGlobalStep", "Sets the accumulator's step, and keeps its gradients.")
      .In("new_global_step", DType::kInt64)
      .Shape(SetStepShape)
      .Cpu(SetStep);
  define("NumAccumulated", "How many gradients the accumulator holds.")
      .Out("num_accumulated", DType::kInt32)
      .Shape(ScalarOutputs)
      .Cpu(NumAccumulated);
}

}  // namespace

void DefineAccumulatorOps(OpRegistry& ops) {
  constexpr ArgType kNames = Ref(DType::kString);
  constexpr std::string_view kDoc = "Averages the dense gradients that workers give for one step.";
  AccumulatorCreation(ops.Define("ResourceConditionalAccumulator", kDoc), DType::kResource)
      .Shape(AccumulatorHandleShape)
      .Cpu<AccumulatorHandle>();
  DefineDenseOps(ops, "ResourceAccumulator", DType::kResource);
  AccumulatorCreation(ops.Define("ConditionalAccumulator", kDoc), kNames)
      .Shape(RefShape)
      .Cpu<AccumulatorRef<false>>();
  DefineDenseOps(ops, "Accumulator", kNames);

  AccumulatorCreation(ops.Define("SparseConditionalAccumulator",
                                 "Averages each row over the gradients of one step that have it."),
                      kNames)
      .Shape(RefShape)
      .Cpu<AccumulatorRef<true>>();
  AccumulatorCreation(ops.Define("ShoalSparseKeyAccumulator",
                                 "The same for the rows of a growing table, under any keys."),
                      kNames)
      .Origin(OpOrigin::kShoal)
      .Attr("takes_any_key", true)
      .Shape(RefShape)
      .Cpu<AccumulatorRef<true>>();
  ops.Define("SparseAccumulatorApplyGradient",
             "Adds rows, whose ids may repeat and come in any order, unless they are stale.")
      .In("handle", kNames)
      .In("local_step", DType::kInt64)
      .In("gradient_indices", DType::kInt64)
      .In("gradient_values", "dtype")
      .In("gradient_shape", DType::kInt64)
      .TypeAttr("dtype", kNumberTypes)
      .Attr("has_known_shape", AttrKind::kBool)
      .Stateful()
      .Shape(SparseApplyShape)
      .Cpu(SparseApply);
  ops.Define("SparseAccumulatorTakeGradient",
             "Waits for `num_required` gradients, takes all their rows, and ends the step.")
      .MovesElements()
      .In("handle", kNames)
      .In("num_required", DType::kInt32)
      .Out("indices", DType::kInt64)
      .Out("values", "dtype")
      .Out("shape", DType::kInt64)
      .TypeAttr("dtype", kNumberTypes)
      .Stateful()
      .Shape(TakeShape)
      .Cpu(Take<true>)
      .Cost(TakeCost);
}

}  // namespace shoal
