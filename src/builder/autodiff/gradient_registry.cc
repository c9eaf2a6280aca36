#include "builder/autodiff/gradient_registry.h"

#include "builder/core/state.h"

namespace shoal {

Output Gradient::dense() const {
  if (!*this) builder::Refuse("there is no gradient");
  if (!is_sparse()) return values();
  if (!slices_.dense_shape) {
    builder::Refuse("the slices '", values().name(), "' have no dense_shape to fill");
  }
  const Output dense =
      ops::UnsortedSegmentSum(values(), slices_.indices, ops::At(slices_.dense_shape, 0));
  dense.set_shape(ConstantValueAsShape(slices_.dense_shape));
  return dense;
}

Output GradientContext::grad(int output) const {
  return arrived_[output] ? arrived_[output].dense() : ops::ZerosLike(op_.output(output));
}

void GradientRegistry::Define(std::string_view op, GradientFunction function) {
  SHOAL_CHECK(functions_.emplace(op, function).second);
}

void GradientRegistry::DefineNone(std::initializer_list<std::string_view> ops) {
  for (const std::string_view op : ops) Define(op, nullptr);
}

Gradient WithValues(const Gradient& gradient, const Output& values) {
  return IndexedSlices{values, gradient.slices().indices, gradient.slices().dense_shape};
}

Output ShapeOfValue(const Output& x, DType dtype) {
  if (x.dtype() != DType::kResource) return ops::ShapeOf(x, dtype);
  const std::vector<PartialShape> held = builder::HandleShapes(x);
  if (!held.empty() && held[0].IsFullyKnown()) {
    return ops::Constant(x.graph(), held[0].ToShape(), dtype, "Shape");
  }
  return ops::Apply("VariableShape", {x}, {{"out_type", dtype}});
}

}  // namespace shoal
