// Gradients of the layers and the losses of networks.

#include <string>

#include "builder/gradient_registry.h"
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
  const Output grad = c.grad();
  return {grad, ApplyAlike(c, "BiasAddGrad", {grad})};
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
  gradients.Define("AvgPool", AvgPoolGradient);
  gradients.Define("AvgPoolGrad", AvgPoolGradGradient);
  gradients.Define("LRN", LrnGradient);
  for (const char* op : {"FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"}) {
    gradients.Define(op, BatchNormGradient);
  }
}

}  // namespace shoal
