// Batch normalization, local response normalization, and their gradients.

#include <algorithm>

#include "base/parallel_for.h"
#include "kernel/array_shapes.h"
#include "kernel/map_elements.h"
#include "kernel/op_registry.h"
#include "ops/nn/channels.h"
#include "ops/nn/families.h"
#include "ops/nn/image_layout.h"
#include "simd/accumulate.h"

namespace shoal {
namespace {

using simd::Op;

// Arithmetic with broadcasting. A temporary operand is overwritten.
Tensor operator+(Tensor x, Tensor y) { return MapElements(Op::kAdd, std::move(x), std::move(y)); }
Tensor operator-(Tensor x, Tensor y) { return MapElements(Op::kSub, std::move(x), std::move(y)); }
Tensor operator*(Tensor x, Tensor y) { return MapElements(Op::kMul, std::move(x), std::move(y)); }
Tensor operator/(Tensor x, Tensor y) { return MapElements(Op::kDiv, std::move(x), std::move(y)); }
Tensor Float(double value) { return Tensor::Scalar(static_cast<float>(value)); }
Tensor FloatAttr(const KernelContext& context, std::string_view name) {
  return Float(context.attrs()[name].AsFloat());
}

// The one shape, of rank 4, of the first `count` inputs.
Result<PartialShape> ImagesShape(ShapeContext& context, int count) {
  SHOAL_ASSIGN_OR_RETURN(PartialShape shape, InputOfRank(context, 0, 4, "the input"));
  for (int i = 1; i < count; ++i) {
    SHOAL_ASSIGN_OR_RETURN(shape,
                           MergeShapes(shape, context.input(i), "the images and their gradient"));
  }
  context.set_output(0, shape);
  return shape;
}

// Whether the running mean and variance are only outputs, so that those inputs may be empty.
bool IgnoresStatistics(const Attrs& attrs) {
  return attrs["is_training"].AsBool() && attrs["exponential_avg_factor"].AsFloat() == 1;
}

Status BatchNormShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(PartialShape x, ImagesShape(context, 1));
  SHOAL_ASSIGN_OR_RETURN(const PartialShape channels,
                         ChannelsShape(context, x, 1, IgnoresStatistics(context.attrs()) ? 3 : 5));
  x.set_dim(*HasChannelsFirst(context.attrs()) ? 1 : 3, channels.dim(0));
  context.set_output(0, x);
  for (int i = 1; i < 5; ++i) context.set_output(i, channels);
  return OkStatus();
}

Status BatchNorm(KernelContext& context) {
  const Channels channels(context.attrs(), context.input(0).shape());
  const bool is_training = context.attrs()["is_training"].AsBool();
  const Tensor count = Float(channels.count());
  Tensor x = WidenElements(context.TakeInput(0));
  const Tensor mean = is_training ? channels.Sum(x) / count : context.input(3);
  x = std::move(x) - channels.Spread(mean);
  const Tensor variance = is_training ? channels.Sum(x * x) / count : context.input(4);
  const Tensor gain =
      context.input(1) * MapElements(Op::kRsqrt, variance + FloatAttr(context, "epsilon"));
  x = std::move(x) * channels.Spread(gain) + channels.Spread(context.input(2));
  context.SetOutput(0, ConvertElements(std::move(x), OutputType(context)));

  const auto running = [&](const Tensor& latest, int input) {
    if (!is_training || IgnoresStatistics(context.attrs())) return latest;
    if (channels.count() == 0) return context.input(input);
    const Tensor weight = FloatAttr(context, "exponential_avg_factor");
    return context.input(input) * (Float(1) - weight) + latest * weight;
  };
  const double unbiased = is_training ? channels.count() / std::max(channels.count() - 1, 1.0) : 1;
  context.SetOutput(1, running(mean, 3));
  context.SetOutput(2, running(variance * Float(unbiased), 4));
  context.SetOutput(3, mean);
  context.SetOutput(4, variance);
  if (context.num_outputs() > 5) context.SetOutput(5, Float(0));
  return OkStatus();
}

Status BatchNormGradShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const PartialShape x, ImagesShape(context, 2));
  SHOAL_ASSIGN_OR_RETURN(const PartialShape channels, ChannelsShape(context, x, 2, 5));
  for (int i = 1; i < 5; ++i) context.set_output(i, i < 3 ? channels : PartialShape{0});
  return OkStatus();
}

Status BatchNormGrad(KernelContext& context) {
  const Channels channels(context.attrs(), context.input(0).shape());
  Tensor gradient = WidenElements(context.TakeInput(0));
  Tensor centered = WidenElements(context.TakeInput(1)) - channels.Spread(context.input(3));
  const Tensor inverse = MapElements(Op::kRsqrt, context.input(4) + FloatAttr(context, "epsilon"));
  const Tensor of_offset = channels.Sum(gradient);
  // An empty batch has a variance of NaN, and gradients of 0.
  const Tensor of_scale =
      channels.count() == 0 ? channels.Sum(gradient) : channels.Sum(gradient * centered) * inverse;
  if (context.attrs()["is_training"].AsBool()) {
    // The mean and the variance depend on x too.
    const Tensor count = Float(channels.count());
    gradient = std::move(gradient) - channels.Spread(of_offset / count) -
               std::move(centered) * channels.Spread(of_scale * inverse / count);
  }
  gradient = std::move(gradient) * channels.Spread(context.input(2) * inverse);
  context.SetOutput(0, ConvertElements(std::move(gradient), OutputType(context)));
  context.SetOutput(1, of_scale);
  context.SetOutput(2, of_offset);
  context.Allocate(3);
  context.Allocate(4);
  return OkStatus();
}

Status LrnShape(ShapeContext& context) {
  const int64_t radius = context.attrs()["depth_radius"].AsInt();
  if (radius < 0) return InvalidArgument("depth_radius must not be negative, but is ", radius);
  return ImagesShape(context, context.num_inputs()).status();
}

// Each element plus its neighbours within `depth_radius` along the last axis.
Tensor SumNeighbours(const KernelContext& context, const Tensor& x) {
  Tensor sums = x.Copy();
  if (x.size() == 0) return sums;
  const int64_t depth = x.dim(3);
  const int64_t radius = std::min(context.attrs()["depth_radius"].AsInt(), depth - 1);
  const simd::Accumulator add(Op::kAdd, DType::kFloat32);
  ParallelFor(x.size() / depth, 1 + 16384 / depth, [&](int64_t begin, int64_t end) {
    for (int64_t pixel = begin; pixel < end; ++pixel) {
      const float* in = x.data<float>() + pixel * depth;
      float* out = sums.mutable_data<float>() + pixel * depth;
      for (int64_t shift = 1; shift <= radius; ++shift) {
        add(out + shift, in, depth - shift);
        add(out, in + shift, depth - shift);
      }
    }
  });
  return sums;
}

Tensor LrnNorm(const KernelContext& context, const Tensor& x) {
  return SumNeighbours(context, x * x) * FloatAttr(context, "alpha") + FloatAttr(context, "bias");
}

// norm to the power -beta.
Tensor LrnGain(const KernelContext& context, Tensor norm) {
  const Tensor exponent = Float(-context.attrs()["beta"].AsFloat());
  return MapElements(Op::kExp, MapElements(Op::kLog, std::move(norm)) * exponent);
}

Status Lrn(KernelContext& context) {
  const Tensor x = WidenElements(context.input(0));
  context.SetOutput(
      0, ConvertElements(LrnGain(context, LrnNorm(context, x)) * x, OutputType(context)));
  return OkStatus();
}

Status LrnGrad(KernelContext& context) {
  const Tensor gradient = WidenElements(context.input(0));
  const Tensor x = WidenElements(context.input(1));
  const Tensor norm = LrnNorm(context, x);
  const Tensor slope = Float(2) * FloatAttr(context, "alpha") * FloatAttr(context, "beta");
  Tensor through_norm =
      SumNeighbours(context, gradient * WidenElements(context.input(2)) / norm) * x * slope;
  context.SetOutput(0, ConvertElements(LrnGain(context, norm) * gradient - std::move(through_norm),
                                       OutputType(context)));
  return OkStatus();
}

constexpr TypeSet kSingleTypes = {DType::kFloat32};
constexpr TypeSet kSingleOrHalfTypes = {DType::kFloat32, DType::kFloat16, DType::kBFloat16};

OpBuilder LocallyNormalising(OpBuilder op) {
  return op.Out("output", "T")
      .Attr("depth_radius", 5)
      .Attr("bias", 1.0F)
      .Attr("alpha", 1.0F)
      .Attr("beta", 0.5F)
      .TypeAttr("T", kSingleOrHalfTypes, DType::kFloat32)
      .Shape(LrnShape);
}

// Version 1 has one type, version 2 adds U for the statistics, and version 3 an unused tensor.
void DefineBatchNorm(OpRegistry& ops, int version) {
  const std::string suffix = version == 1 ? "" : StrCat("V", version);
  const ArgType statistic = version == 1 ? "T" : "U";
  OpBuilder forward =
      ops.Define("FusedBatchNorm" + suffix,
                 "Normalises each channel over the batch, then scales and shifts it.");
  forward.In("x", "T").Out("y", "T").Attr("exponential_avg_factor", 1.0F);
  for (const char* name : {"scale", "offset", "mean", "variance"}) forward.In(name, statistic);
  for (const char* name : {"batch_mean", "batch_variance", "reserve_space_1", "reserve_space_2"}) {
    forward.Out(name, statistic);
  }
  if (version == 3) forward.Out("reserve_space_3", statistic);
  forward.Shape(BatchNormShape).Cpu(BatchNorm);

  OpBuilder backward = ops.Define("FusedBatchNormGrad" + suffix, "The gradient of FusedBatchNorm.");
  backward.In("y_backprop", "T")
      .In("x", "T")
      .In("scale", version == 1 ? ArgType("T") : ArgType(DType::kFloat32))
      .In("reserve_space_1", statistic)
      .In("reserve_space_2", statistic)
      .Out("x_backprop", "T")
      .Out("scale_backprop", statistic)
      .Out("offset_backprop", statistic)
      .Out(version == 3 ? "reserve_space_4" : "reserve_space_3", statistic)
      .Out(version == 3 ? "reserve_space_5" : "reserve_space_4", statistic);
  if (version == 3) backward.In("reserve_space_3", statistic);
  backward.Shape(BatchNormGradShape).Cpu(BatchNormGrad);

  for (OpBuilder op : {forward, backward}) {
    op.TypeAttr("T", version == 1 ? kSingleTypes : kSingleOrHalfTypes);
    if (version > 1) op.TypeAttr("U", kSingleTypes);
    op.Attr("epsilon", 0.0001F).Attr("data_format", "NHWC").Attr("is_training", true);
  }
}

}  // namespace

void DefineNormalizationOps(OpRegistry& ops) {
  LocallyNormalising(ops.Define("LRN", "x / (bias + alpha * the squares of nearby channels)^beta."))
      .In("input", "T")
      .Cpu(Lrn);
  LocallyNormalising(ops.Define("LRNGrad", "The gradient of LRN."))
      .In("input_grads", "T")
      .In("input_image", "T")
      .In("output_image", "T")
      .Cpu(LrnGrad);
  for (const int version : {1, 2, 3}) DefineBatchNorm(ops, version);
}

}  // namespace shoal
