#include "base/errors.h"
#include "builder/autodiff/gradient_algebra.h"
#include "builder/autodiff/gradient_registry.h"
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
  const Gradient& some = c.arrived(0) ? c.arrived(0) : c.arrived(1);
  const Output shape = ShapeOfValue(c.input(0));
  const auto is_dense = [&](int side) { return c.arrived(side) && !c.arrived(side).is_sparse(); };
  const bool is_sparse = !is_dense(0) && !is_dense(1);
  IndexedSlices sides[2];
  for (const int side : {0, 1}) {
    const Gradient gradient =
        c.arrived(side) ? c.arrived(side) : ops::Zeros(c.graph(), shape, some.values().dtype());
    sides[side] =
        is_sparse ? builder::AsSlices(gradient, DType::kInt64) : IndexedSlices{gradient.dense()};
  }
  const auto taken = [&](const Output& if_false, const Output& if_true) {
    return ops::Apply("Merge", {ops::AddOp("Switch", {if_false, c.input(1)}).output(0),
                                ops::AddOp("Switch", {if_true, c.input(1)}).output(1)});
  };
  const Output values = taken(sides[0].values, sides[1].values);
  if (!is_sparse) return {values};
  return {IndexedSlices{values, taken(sides[0].indices, sides[1].indices), shape}};
}

InputGradients MergeGradient(const GradientContext& c) {
  InputGradients results;
  for (int i = 0; i < c.op().num_inputs(); ++i) {
    const Output is_taken = ops::Equal(c.output(1), i);
    IndexedSlices parts = c.arrived().slices();
    for (Output* part : {&parts.values, &parts.indices, &parts.dense_shape}) {
      if (*part) *part = ops::AddOp("Switch", {*part, is_taken}).output(1);
    }
    results.emplace_back(parts);
  }
  return results;
}

}  // namespace

void DefineStructuralGradients(GradientRegistry& gradients) {
  for (const char* op : {"Identity", "RefIdentity", "Snapshot", "PlaceholderWithDefault"}) {
    gradients.Define(op, PassOn);
  }
  gradients.DefineNone({"StopGradient", "PyFunc", "PyFuncStateless"});
  gradients.Define("PreventGradient", PreventedGradient);
  gradients.Define("Switch", SwitchGradient);
  gradients.Define("RefSwitch", SwitchGradient);
  gradients.Define("Merge", MergeGradient);
}

}  // namespace shoal
