#include "builder/core/einsum.h"

#include <algorithm>

#include "base/errors.h"
#include "ops/math/contraction.h"
#include "shoal/ops.h"
#include "tensor/type_set.h"

namespace shoal::ops {
namespace {

// Adds a node for each step of a Contraction.
struct NodeAlgebra {
  using Value = Output;
  struct Size {
    Input AsInput() const { return known == kUnknownDim ? Input(measured) : Input(known); }

    int64_t known = kUnknownDim;
    // Null if the size is known.
    Output measured = {};
  };

  static Output Apply(std::string_view op, const std::vector<Output>& inputs, Attrs attrs) {
    return ops::Apply(op, {inputs.begin(), inputs.end()}, std::move(attrs));
  }
  static Output Along(std::string_view op, const Output& x, const std::vector<int64_t>& axes) {
    return ops::Apply(op, {x, axes});
  }
  static bool IsReal(const Output& x) { return kRealTypes.Has(x.dtype()); }
  static Size SizeOf(const Output& x, int axis) {
    const int64_t known = x.shape().dim(axis);
    return {known, known == kUnknownDim ? At(ShapeOf(x, DType::kInt64), axis) : Output()};
  }
  static Size One() { return {1}; }
  static Size Times(const Size& a, const Size& b) {
    if (a.known == 1 || b.known == 1) return a.known == 1 ? b : a;
    if (!a.measured && !b.measured) return {Shape{a.known, b.known}.num_elements()};
    return {kUnknownDim, Mul(a.AsInput(), b.AsInput())};
  }
  static Size Larger(const Size& a, const Size& b) {
    if (!a.measured && !b.measured) return {std::max(a.known, b.known)};
    return {kUnknownDim, Maximum(a.AsInput(), b.AsInput())};
  }
  static Output Reshape(const Output& x, const std::vector<Size>& sizes) {
    std::vector<Input> inputs;
    std::vector<int64_t> known;
    for (const Size& size : sizes) {
      inputs.push_back(size.AsInput());
      known.push_back(size.known);
    }
    const bool is_known = PartialShape(known).IsFullyKnown();
    return ops::Reshape(x, is_known ? Input(known) : Input(Stack(inputs)));
  }
};

std::vector<PartialShape> ShapesOfOperands(const std::vector<Output>& operands) {
  std::vector<PartialShape> shapes;
  shapes.reserve(operands.size());
  for (const Output& operand : operands) shapes.push_back(operand.shape());
  return shapes;
}

}  // namespace

EinsumEquation EquationFor(std::string_view text, const std::vector<Output>& operands) {
  const std::vector<PartialShape> shapes = ShapesOfOperands(operands);
  const std::optional<EinsumEquation> equation = EinsumEquation::Parse(text, shapes).ValueOrThrow();
  if (!equation) {
    throw Error(InvalidArgument("each operand of '", text, "' that has '...' needs a known rank"));
  }
  equation->OutputShape(shapes).ValueOrThrow();
  return *equation;
}

Output Contract(const EinsumEquation& equation, const std::vector<Output>& operands) {
  return Contraction<NodeAlgebra>::Evaluate(equation, operands);
}

Output Einsum(std::string_view equation, const std::vector<Output>& operands) {
  const EinsumEquation parsed = EquationFor(equation, operands);
  std::vector<Output> ranked = operands;
  for (size_t i = 0; i < ranked.size(); ++i) {
    if (ranked[i].shape().has_rank()) continue;
    // Broadcasting would let an operand of another rank pass.
    const auto rank = static_cast<int>(parsed.inputs[i].size());
    ranked[i] = Apply("EnsureShape", {ranked[i]}, {{"shape", PartialShape::OfRank(rank)}});
  }
  const Output result = Contract(parsed, ranked);
  result.set_shape(parsed.OutputShape(ShapesOfOperands(operands)).ValueOrThrow());
  return result;
}

}  // namespace shoal::ops
