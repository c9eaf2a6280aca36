// What version 2 branches need: the optionals in which a branch leaves values for its gradient, the
// outputs that another branch has in their place, and the truth of a condition.

#include "kernel/array_shapes.h"
#include "kernel/op_registry.h"
#include "ops/families.h"
#include "ops/support/variants.h"
#include "tensor/visit.h"

namespace shoal {
namespace {

Status FromValue(KernelContext& context) {
  Variant optional{.kind = Variant::Kind::kSome};
  for (int i = 0; i < context.num_inputs(); ++i) {
    optional.items.push_back(optional.Admit(context.TakeInput(i)));
  }
  context.SetOutput(0, VariantTensor(std::move(optional)));
  return OkStatus();
}

Status None(KernelContext& context) {
  context.SetOutput(0, VariantTensor({.kind = Variant::Kind::kNone}));
  return OkStatus();
}

Status HasValue(KernelContext& context) {
  context.SetOutput(0, Tensor::Scalar(OptionalIn(context.input(0)).kind == Variant::Kind::kSome));
  return OkStatus();
}

Status GetValueShape(ShapeContext& context) {
  const std::vector<PartialShape>& shapes = context.attrs()["output_shapes"].AsShapes();
  if (std::ssize(shapes) != context.num_outputs()) {
    return InvalidArgument("it has ", context.num_outputs(), " types, but ", shapes.size(),
                           " shapes");
  }
  for (int i = 0; i < context.num_outputs(); ++i) context.set_output(i, shapes[i]);
  return OkStatus();
}

Status GetValue(KernelContext& context) {
  const Variant& optional = OptionalIn(context.input(0));
  if (optional.kind == Variant::Kind::kNone) return InvalidArgument("the optional has no value");
  if (std::ssize(optional.items) != context.num_outputs()) {
    return InvalidArgument("the optional has ", optional.items.size(), " components, not ",
                           context.num_outputs());
  }
  for (int i = 0; i < context.num_outputs(); ++i) {
    const Tensor& item = optional.items[i];
    const PartialShape& shape = context.attrs()["output_shapes"].AsShapes()[i];
    if (item.dtype() != OutputType(context, i) || !shape.CouldBe(item.shape())) {
      return InvalidArgument("component ", i, " is ", item.dtype(), item.shape(), ", not ",
                             OutputType(context, i), shape);
    }
    context.SetOutput(i, item);
  }
  return OkStatus();
}

Status FakeParamShape(ShapeContext& context) {
  context.set_output(0, context.attrs()["shape"].AsShape());
  return OkStatus();
}

Status FakeParam(KernelContext& context) {
  Shape shape;
  for (const int64_t size : context.attrs()["shape"].AsShape().dims()) {
    shape.Append(size == kUnknownDim ? 0 : size);
  }
  context.SetOutput(0, Tensor::Zeros(OutputType(context), std::move(shape)));
  return OkStatus();
}

constexpr TypeSet kConditionTypes = kPlainTypes | TypeSet{DType::kString};

Status ToBool(KernelContext& context) {
  const Tensor& x = context.input(0);
  const auto is_true = [&]<typename T>() {
    const T& value = *x.data<T>();
    if constexpr (std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>) {
      return static_cast<float>(value) != 0;
    } else {
      return value != T();
    }
  };
  const bool truth =
      x.rank() > 0 ? x.size() > 0 : VisitType<kConditionTypes, bool>(x.dtype(), is_true);
  context.SetOutput(0, Tensor::Scalar(truth));
  return OkStatus();
}

}  // namespace

void DefineBranchOps(OpRegistry& ops) {
  ops.Define("OptionalFromValue", "An optional that holds `components`.")
      .In("components", TypeList("Toutput_types"))
      .Out("optional", kVariantType)
      .TypeListAttr("Toutput_types", 1, kEdgeTypes)
      .Shape(ScalarOutputs)
      .ConstantCost()
      .Cpu(FromValue);
  ops.Define("OptionalNone", "An optional that holds nothing.")
      .Out("optional", kVariantType)
      .Shape(ScalarOutputs)
      .Cpu(None);
  ops.Define("OptionalHasValue", "Whether an optional holds anything.")
      .In("optional", kVariantType)
      .Out("has_value", DType::kBool)
      .Shape(ScalarOutputs)
      .Cpu(HasValue);
  ops.Define("OptionalGetValue", "What an optional holds.")
      .In("optional", kVariantType)
      .Out("components", TypeList("output_types"))
      .TypeListAttr("output_types", 1, kEdgeTypes)
      .Attr("output_shapes", AttrKind::kShapes)
      .Shape(GetValueShape)
      .Cpu(GetValue);
  ops.Define("FakeParam", "Zeros that nobody reads, for an output that only another branch has.")
      .Out("output", "dtype")
      .TypeAttr("dtype", kEdgeTypes)
      .Attr("shape", AttrKind::kShape)
      .Shape(FakeParamShape)
      .Cpu(FakeParam);
  ops.Define("ToBool", "Whether a scalar is not zero or empty, or another tensor has elements.")
      .In("input", "T")
      .Out("output", DType::kBool)
      .TypeAttr("T", kConditionTypes)
      .Shape(ScalarOutputs)
      .ConstantCost()
      .Cpu(ToBool);
}

}  // namespace shoal
