// The optionals in which version 2 branches keep values for their gradients.

#include "kernel/array_shapes.h"
#include "kernel/op_registry.h"
#include "ops/flow/families.h"
#include "ops/support/variants.h"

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

}  // namespace

void DefineOptionalOps(OpRegistry& ops) {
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
}

}  // namespace shoal
