// Fill, ZerosLike and OnesLike.

#include <vector>

#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "kernel/op_registry.h"
#include "ops/array/families.h"
#include "ops/support/variants.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

Status FillShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 1, "value"));
  SHOAL_ASSIGN_OR_RETURN(PartialShape shape, KnownSizes(context, 0, "dims"));
  context.set_output(0, std::move(shape));
  return OkStatus();
}

Status Fill(KernelContext& context) {
  context.SetOutput(0, Filled(context.input(1), context.output_shape()));
  return OkStatus();
}

Status ZerosLike(KernelContext& context) {
  context.SetOutput(0, ZerosLikeAny(context.input(0)));
  return OkStatus();
}

Status OnesLike(KernelContext& context) {
  const Tensor one = Converted(Tensor::Scalar(true), OutputType(context));
  context.SetOutput(0, Filled(one, context.output_shape()));
  return OkStatus();
}

}  // namespace

void DefineFillOps(OpRegistry& ops) {
  ops.Define("Fill", "A tensor of shape `dims` that holds `value` everywhere.")
      .In("dims", "index_type")
      .In("value", "T")
      .Out("output", "T")
      .TypeAttr("T")
      .TypeAttr("index_type", kIndexTypes, DType::kInt32)
      .Shape(FillShape)
      .Cpu(Fill)
      .Cost(CostOfShapeInput<0>);
  ops.Define("ZerosLike", "Zeros, or empty strings, in the shape of `x`.")
      .In("x", "T")
      .Out("y", "T")
      .TypeAttr("T", kEdgeTypes)
      .Shape(SameAsInput)
      .Cpu(ZerosLike);
  ops.Define("OnesLike", "Ones in the shape of `x`.")
      .In("x", "T")
      .Out("y", "T")
      .TypeAttr("T", kPlainTypes)
      .Shape(SameAsInput)
      .Cpu(OnesLike);
}

}  // namespace shoal
