// Gradients of the layers and the losses of networks.

#include <string>

#include "builder/autodiff/gradient_registry.h"
#include "builder/core/widening.h"
#include "builder/gradients/broadcasting.h"
#include "builder/gradients/families.h"

namespace shoal {
namespace {

using Context = const GradientContext&;

// The node's attrs but for its types and the graph's own notes, for an op that shares them.
Attrs SettingsOf(Context c) {
  Attrs settings;
  for (const auto& [name, value] : c.op().attrs()) {
    if (value.kind() != AttrKind::kType && !name.starts_with('_')) settings.Set(name, value);
  }
  return settings;
}

Output ApplyAlike(Context c, std::string_view op, const std::vector<Input>& inputs) {
  return ops::Apply(op, inputs, SettingsOf(c));
}

InputGradients BiasAddGradient(Context c) {
  if (!c.needs(1)) return {c.arrived()};
  return {c.arrived(), ApplyAlike(c, "BiasAddGrad", {c.grad()})};
}

InputGradients BiasAddGradGradient(Context c) {
  return {ApplyAlike(c, "BiasAdd", {ops::ZerosLike(c.input(0)), c.grad()})};
}

InputGradients L2LossGradient(Context c) { return {c.input(0) * c.grad()}; }

Output ThroughSoftmax(const Output& grad, const Output& softmax) {
  return (grad - ops::Sum(grad * softmax, -1, true)) * softmax;
}

InputGradients SoftmaxGradient(Context c) { return {ThroughSoftmax(c.grad(), c.output())}; }

InputGradients LogSoftmaxGradient(Context c) {
  const Output grad = c.grad();
  return {grad - ops::Sum(grad, -1, true) * ops::Exp(c.output())};
}

// Output 1 is the loss's gradient, softmax - labels; a gradient of a gradient arrives there.
Output OfLogits(Context c, const Output& logits) {
  const Output of_loss = ops::ExpandDims(c.grad(0), -1) * c.output(1);
  return c.arrived(1) ? of_loss + ThroughSoftmax(c.grad(1), ops::Softmax(logits)) : of_loss;
}

InputGradients SparseCrossEntropyGradient(Context c) { return {OfLogits(c, c.input(0))}; }

InputGradients CrossEntropyGradient(Context c) {
  const Output logits = ops::BroadcastTo(c.input(0), ops::ShapeOf(c.output(1)));
  InputGradients gradients(2);
  gradients[0] = SummedToShapeOf(OfLogits(c, logits), c.input(0), c.input(1).shape());
  if (c.needs(1)) {
    Output of_labels = -ops::ExpandDims(c.grad(0), -1) * ops::Apply("LogSoftmax", {logits});
    if (c.arrived(1)) of_labels = of_labels - c.grad(1);
    gradients[1] = SummedToShapeOf(of_labels, c.input(1), c.input(0).shape());
  }
  return gradients;
}

InputGradients TopKGradient(Context c) {
  const Output shape = ops::ShapeOf(c.input(0), DType::kInt64);
  const Output size = ops::NumElements(c.input(0), DType::kInt64);
  const Output starts = ops::Range(0, size, ops::Maximum(ops::At(shape, -1), 1));
  const Output column = ops::Concat({ops::Rows(shape, 0, -1), ops::ConstantLike(shape, {1})}, 0);
  const Output places = ops::Cast(c.output(1), DType::kInt64) + ops::Reshape(starts, column);
  return {ops::Reshape(ops::UnsortedSegmentSum(c.grad(), places, size), shape)};
}

// Each of the three convolution ops is linear in two of images, filter and output gradient.
Output OfImages(Context c, const Output& images, const Output& filter, const Output& grad) {
  return ApplyAlike(c, "Conv2DBackpropInput", {ops::ShapeOf(images), filter, grad});
}
Output OfFilter(Context c, const Output& images, const Output& filter, const Output& grad) {
  return ApplyAlike(c, "Conv2DBackpropFilter", {images, ops::ShapeOf(filter), grad});
}

InputGradients ConvGradient(Context c) {
  const Output grad = c.grad();
  return {OfImages(c, c.input(0), c.input(1), grad), OfFilter(c, c.input(0), c.input(1), grad)};
}

InputGradients BackpropInputGradient(Context c) {
  const Output grad = c.grad();
  return {
      {}, OfFilter(c, grad, c.input(1), c.input(2)), ApplyAlike(c, "Conv2D", {grad, c.input(1)})};
}

InputGradients BackpropFilterGradient(Context c) {
  const Output grad = c.grad();
  return {
      OfImages(c, c.input(0), grad, c.input(2)), {}, ApplyAlike(c, "Conv2D", {c.input(0), grad})};
}

InputGradients MaxPoolGradient(Context c) {
  return {ApplyAlike(c, "MaxPoolGrad", {c.input(0), c.output(), c.grad()})};
}

// MaxPoolGrad and MaxPoolGradGrad are each other's transposes, and flat in the images.
InputGradients MaxPoolGradGradient(Context c) {
  const char* transpose = c.op().type() == "MaxPoolGrad" ? "MaxPoolGradGrad" : "MaxPoolGrad";
  Attrs settings = SettingsOf(c);
  settings.Erase("explicit_paddings");
  return {ops::ZerosLike(c.input(0)),
          {},
          ops::Apply(transpose, {c.input(0), c.input(1), c.grad()}, std::move(settings))};
}

InputGradients AvgPoolGradient(Context c) {
  return {ApplyAlike(c, "AvgPoolGrad", {ops::ShapeOf(c.input(0)), c.grad()})};
}

InputGradients AvgPoolGradGradient(Context c) { return {{}, ApplyAlike(c, "AvgPool", {c.grad()})}; }

InputGradients LrnGradient(Context c) {
  return {ApplyAlike(c, "LRNGrad", {c.grad(), c.input(0), c.output()})};
}

// As in TensorFlow, the running statistics count as constants, both going in and coming out.
InputGradients BatchNormGradient(Context c) {
  const std::string version = c.op().type().substr(std::string_view("FusedBatchNorm").size());
  std::vector<Input> inputs = {c.grad(), c.input(0), c.input(1)};
  for (int i = 3; i < c.op().num_outputs(); ++i) inputs.emplace_back(c.output(i));
  Attrs settings = SettingsOf(c);
  settings.Erase("exponential_avg_factor");
  const Operation op = ops::AddOp("FusedBatchNormGrad" + version, inputs, std::move(settings));
  return {op.output(0), op.output(1), op.output(2)};
}

// With `normal` for the normalised x and `inverse` for 1 over its deviation, the node computes
//   of_x = scale * inverse * project(dy),  of_scale = sum(dy * normal),  of_offset = sum(dy),
// where `project` takes away what the batch's own statistics absorb. That map is symmetric.
InputGradients BatchNormGradGradient(Context c) {
  const bool channels_first = c.attr("data_format").AsString() == "NCHW";
  const bool is_training = c.attr("is_training").AsBool();
  const Input axes = channels_first ? Input({0, 2, 3}) : Input({0, 1, 2});
  const auto spread = [&](const Output& v) {
    return channels_first ? ops::Reshape(v, {-1, 1, 1}) : v;
  };
  const auto mean = [&](const Output& v) { return ops::Mean(v, axes, true); };

  const Output dy = Widened(c.input(0));
  const Output x = Widened(c.input(1));
  // The batch's statistics are worked out again, as their inputs count as constants.
  const Output centered = x - (is_training ? mean(x) : spread(c.input(3)));
  const Output variance = is_training ? mean(ops::Square(centered)) : spread(c.input(4));
  const Output inverse = ops::Rsqrt(variance + c.attr("epsilon").AsFloat());
  const Output normal = centered * inverse;
  const Output gain = spread(c.input(2)) * inverse;
  const auto project = [&](const Output& v) {
    return is_training ? v - mean(v) - normal * mean(v * normal) : v;
  };

  const Output at_x = Widened(c.grad(0));
  const Output at_scale = spread(c.grad(1));
  const Output of_dy = gain * project(at_x) + at_scale * normal + spread(c.grad(2));
  const Output of_gain = at_x * project(dy);
  Output of_x = inverse * project(at_scale * dy);
  if (is_training) {
    const Output through_projection = project(at_x * mean(dy * normal) + dy * mean(at_x * normal));
    of_x = of_x - gain * inverse * (through_projection + normal * mean(of_gain));
  }
  const DType dtype = c.input(0).dtype();
  return {ops::Cast(of_dy, dtype), ops::Cast(of_x, dtype), ops::Sum(of_gain * inverse, axes)};
}

}  // namespace

void DefineNetworkGradients(GradientRegistry& gradients) {
  gradients.Define("BiasAdd", BiasAddGradient);
  gradients.Define("BiasAddGrad", BiasAddGradGradient);
  gradients.Define("L2Loss", L2LossGradient);
  gradients.Define("Softmax", SoftmaxGradient);
  gradients.Define("LogSoftmax", LogSoftmaxGradient);
  gradients.Define("SoftmaxCrossEntropyWithLogits", CrossEntropyGradient);
  gradients.Define("SparseSoftmaxCrossEntropyWithLogits", SparseCrossEntropyGradient);
  gradients.Define("TopKV2", TopKGradient);
  gradients.Define("Conv2D", ConvGradient);
  gradients.Define("Conv2DBackpropInput", BackpropInputGradient);
  gradients.Define("Conv2DBackpropFilter", BackpropFilterGradient);
  gradients.Define("MaxPool", MaxPoolGradient);
  gradients.Define("MaxPoolGrad", MaxPoolGradGradient);
  gradients.Define("MaxPoolGradGrad", MaxPoolGradGradient);
  gradients.Define("AvgPool", AvgPoolGradient);
  gradients.Define("AvgPoolGrad", AvgPoolGradGradient);
  gradients.Define("LRN", LrnGradient);
  for (const std::string version : {"", "V2", "V3"}) {
    gradients.Define("FusedBatchNorm" + version, BatchNormGradient);
    gradients.Define("FusedBatchNormGrad" + version, BatchNormGradGradient);
  }
}

}  // namespace shoal
