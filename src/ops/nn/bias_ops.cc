// BiasAdd and its gradient.

#include "kernel/array_shapes.h"
#include "kernel/map_elements.h"
#include "kernel/op_registry.h"
#include "ops/nn/channels.h"
#include "ops/nn/families.h"
#include "ops/nn/image_layout.h"

namespace shoal {
namespace {

Status BiasAddShape(ShapeContext& context) {
  PartialShape x = context.input(0);
  SHOAL_ASSIGN_OR_RETURN(const PartialShape channels, ChannelsShape(context, x, 1, 2));
  x.set_dim(*HasChannelsFirst(context.attrs()) ? 1 : x.rank() - 1, channels.dim(0));
  context.set_output(0, x);
  return OkStatus();
}

Status BiasAdd(KernelContext& context) {
  const Channels channels(context.attrs(), context.input(0).shape());
  context.SetOutput(
      0, MapElements(simd::Op::kAdd, context.TakeInput(0), channels.Spread(context.input(1))));
  return OkStatus();
}

Status BiasAddGradShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const PartialShape channels,
                         ChannelsShape(context, context.input(0), 0, 0));
  context.set_output(0, channels);
  return OkStatus();
}

Status BiasAddGrad(KernelContext& context) {
  context.SetOutput(0, Channels(context.attrs(), context.input(0).shape()).Sum(context.input(0)));
  return OkStatus();
}

}  // namespace

void DefineBiasOps(OpRegistry& ops) {
  ops.Define("BiasAdd", "Adds `bias` along the channel axis.")
      .In("value", "T")
      .In("bias", "T")
      .Out("output", "T")
      .TypeAttr("T", kNumberTypes)
      .Attr("data_format", "NHWC")
      .Shape(BiasAddShape)
      .Cpu(BiasAdd);
  ops.Define("BiasAddGrad", "Sums over all axes but the channels.")
      .In("out_backprop", "T")
      .Out("output", "T")
      .TypeAttr("T", kNumberTypes)
      .Attr("data_format", "NHWC")
      .Shape(BiasAddGradShape)
      .Cpu(BiasAddGrad);
}

}  // namespace shoal
