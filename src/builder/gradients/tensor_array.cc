#include "builder/autodiff/gradient_registry.h"
#include "builder/core/scopes.h"
#include "builder/gradients/families.h"

// An array's gradient is a second array. The gradient of a read writes to it and the gradient of a
// write reads from it, in an order that the gradients of the flow values give.
namespace shoal {
namespace {

struct GradientArray {
  // The gradient's nodes go where the forward node is.
  Scope beside;
  Output handle;
  Output flow;
};

GradientArray FindGradients(const GradientContext& c, const Output& flow) {
  Scope beside = builder::PlaceLike(c.op());
  const Operation found =
      ops::AddOp("TensorArrayGradV3", {c.input(0), flow}, {{"source", std::string(c.source())}},
                 "TensorArrayGrad/TensorArrayGradV3");
  return {std::move(beside), found.output(0), found.output(1)};
}

// Looking for the gradients stops the forward array from growing, so the write must be over.
GradientArray FindGradientsOfWrite(const GradientContext& c) {
  Scope beside = builder::PlaceLike(c.op());
  const Output flow = c.grad() + c.output();
  beside.Exit();
  return FindGradients(c, flow);
}

InputGradients ReadGradient(const GradientContext& c) {
  const Output gradient = c.grad();
  const GradientArray array = FindGradients(c, c.input(2));
  return {
      {}, {}, ops::Apply("TensorArrayWriteV3", {array.handle, c.input(1), gradient, array.flow})};
}

InputGradients ArrayGatherGradient(const GradientContext& c) {
  const Output gradient = c.grad();
  const GradientArray array = FindGradients(c, c.input(2));
  return {
      {}, {}, ops::Apply("TensorArrayScatterV3", {array.handle, c.input(1), gradient, array.flow})};
}

InputGradients ArrayConcatGradient(const GradientContext& c) {
  const Output gradient = c.grad();
  const GradientArray array = FindGradients(c, c.input(1));
  return {{}, ops::Apply("TensorArraySplitV3", {array.handle, gradient, c.output(1), array.flow})};
}

InputGradients WriteGradient(const GradientContext& c) {
  const GradientArray array = FindGradientsOfWrite(c);
  const Output value = ops::Apply("TensorArrayReadV3", {array.handle, c.input(1), array.flow},
                                  {{"dtype", c.input(2).dtype()}});
  return {{}, {}, value, c.grad()};
}

// The shape of one row, for an empty result.
PartialShape RowShape(const Output& rows) {
  PartialShape shape = rows.shape();
  shape.Erase(0);
  return shape;
}

InputGradients ScatterGradient(const GradientContext& c) {
  const GradientArray array = FindGradientsOfWrite(c);
  const Output rows =
      ops::Apply("TensorArrayGatherV3", {array.handle, c.input(1), array.flow},
                 {{"dtype", c.input(2).dtype()}, {"element_shape", RowShape(c.input(2))}});
  return {{}, {}, rows, c.grad()};
}

InputGradients ArraySplitGradient(const GradientContext& c) {
  const GradientArray array = FindGradientsOfWrite(c);
  const Output whole =
      ops::Apply("TensorArrayConcatV3", {array.handle, array.flow},
                 {{"dtype", c.input(1).dtype()}, {"element_shape_except0", RowShape(c.input(1))}});
  return {{}, whole, {}, c.grad()};
}

// A gradient array is differentiated like any other, so its flow must lead on to its writes.
InputGradients FindGradientsGradient(const GradientContext& c) { return {{}, c.arrived(1)}; }

}  // namespace

void DefineTensorArrayGradients(GradientRegistry& gradients) {
  gradients.Define("TensorArrayReadV3", ReadGradient);
  gradients.Define("TensorArrayGatherV3", ArrayGatherGradient);
  gradients.Define("TensorArrayConcatV3", ArrayConcatGradient);
  gradients.Define("TensorArrayWriteV3", WriteGradient);
  gradients.Define("TensorArrayScatterV3", ScatterGradient);
  gradients.Define("TensorArraySplitV3", ArraySplitGradient);
  gradients.Define("TensorArrayGradV3", FindGradientsGradient);
}

}  // namespace shoal
