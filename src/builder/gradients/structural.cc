#include "base/errors.h"
#include "builder/gradient_registry.h"
#include "builder/gradients/families.h"

namespace shoal {
namespace {

InputGradients PassOn(const GradientContext& c) { return {c.arrived()}; }

InputGradients PreventedGradient(const GradientContext& c) {
  throw Error(NotFound("Gradient explicitly disabled at '", c.op().name(),
                       "'. Reason: ", c.attr("message").AsString()));
}

// Cond's own Switch and Merge nodes never get here: these two serve imported or hand-built ones.
InputGradients SwitchGradient(const GradientContext& c) {
  const DType dtype = (c.arrived(0) ? c.arrived(0) : c.arrived(1)).values().dtype();
  std::vector<Input> sides;
  for (const int side : {0, 1}) {
    const Output gradient =
        c.arrived(side) ? c.grad(side) : ops::Zeros(c.graph(), ShapeOfValue(c.input(0)), dtype);
    sides.emplace_back(ops::AddOp("Switch", {gradient, c.input(1)}).output(side));
  }
  return {ops::Apply("Merge", sides)};
}

InputGradients MergeGradient(const GradientContext& c) {
  const Output gradient = c.grad();
  InputGradients results;
  for (int i = 0; i < c.op().num_inputs(); ++i) {
    results.emplace_back(ops::AddOp("Switch", {gradient, ops::Equal(c.output(1), i)}).output(1));
  }
  return results;
}

}  // namespace

void DefineStructuralGradients(GradientRegistry& gradients) {
  for (const char* op : {"Identity", "RefIdentity", "Snapshot", "PlaceholderWithDefault"}) {
    gradients.Define(op, PassOn);
  }
  gradients.DefineNone({"StopGradient"});
  gradients.Define("PreventGradient", PreventedGradient);
  gradients.Define("Switch", SwitchGradient);
  gradients.Define("RefSwitch", SwitchGradient);
  gradients.Define("Merge", MergeGradient);
}

}  // namespace shoal
