// Gradients of Einsum, and of the ops on diagonals.

#include <string>
#include <vector>

#include "builder/autodiff/gradient_registry.h"
#include "builder/core/einsum.h"
#include "builder/gradients/broadcasting.h"
#include "builder/gradients/families.h"

namespace shoal {
namespace {

// It is the einsum with the output's gradient in the operand's place, and the operand as the
// output.
Output EinsumOperandGradient(const GradientContext& c, EinsumEquation equation, int index) {
  const Output x = c.input(index);
  std::vector<Output> operands;
  for (int i = 0; i < c.op().num_inputs(); ++i) {
    operands.push_back(i == index ? c.grad() : Conjugate(c.input(i)));
  }
  std::swap(equation.inputs[index], equation.output);
  // An axis that was summed alone gets ones, and one of a diagonal gets an identity matrix.
  AxisLabels present;
  for (const AxisLabels& labels : equation.inputs) present += labels;
  for (int axis = 0; axis < std::ssize(equation.output); ++axis) {
    char32_t& label = equation.output[axis];
    const bool repeats = equation.output.find(label) != static_cast<size_t>(axis);
    if (!repeats && HasLabel(present, label)) continue;
    const Output size = ops::Rows(ops::ShapeOf(x), axis, axis + 1);
    const Output ones = ops::Ones(c.graph(), size, x.dtype());
    operands.push_back(repeats ? ops::Apply("MatrixDiag", {ones}) : ones);
    AxisLabels& labels = equation.inputs.emplace_back(1, label);
    if (!repeats) continue;
    constexpr char32_t kFirstUnused = 1024;
    label = kFirstUnused + axis;
    labels += label;
  }
  return SummedToShapeOf(ops::Contract(equation, operands), x);
}

InputGradients EinsumGradient(const GradientContext& c) {
  const EinsumEquation equation = ops::EquationFor(c.attr("equation").AsString(), c.op().inputs());
  InputGradients gradients(c.op().num_inputs());
  for (int i = 0; i < c.op().num_inputs(); ++i) {
    if (c.needs(i)) gradients[i] = EinsumOperandGradient(c, equation, i);
  }
  return gradients;
}

InputGradients DiagGradient(const GradientContext& c) {
  return {ops::Apply(c.op().type() == "Diag" ? "DiagPart" : "Diag", {c.grad()})};
}

// Builds ops on the band of a node, in the node's own version.
class SameBand {
 public:
  // `k` is the input that gives the band, in the versions that have one.
  SameBand(const GradientContext& c, int k) {
    if (k >= c.op().num_inputs()) return;
    k_ = c.input(k);
    version_ = c.op().type().substr(c.op().type().size() - 2);
    if (version_ == "V3") attrs_.Set("align", c.attr("align"));
  }

  Output Read(const Output& matrices) const {
    if (!k_) return ops::Apply("MatrixDiagPart", {matrices});
    return ops::Apply("MatrixDiagPart" + version_, {matrices, k_, 0}, attrs_);
  }
  Output Write(const Output& matrices, const Output& diagonals) const {
    if (!k_) return ops::Apply("MatrixSetDiag", {matrices, diagonals});
    return ops::Apply("MatrixSetDiag" + version_, {matrices, diagonals, k_}, attrs_);
  }

 private:
  Output k_;
  std::string version_;
  Attrs attrs_;
};

InputGradients MatrixDiagGradient(const GradientContext& c) {
  return {SameBand(c, 1).Read(c.grad())};
}

InputGradients MatrixDiagPartGradient(const GradientContext& c) {
  return {SameBand(c, 1).Write(ops::ZerosLike(c.input(0)), c.grad())};
}

InputGradients MatrixSetDiagGradient(const GradientContext& c) {
  const SameBand band(c, 2);
  const Output grad = c.grad();
  return {band.Write(grad, ops::ZerosLike(c.input(1))), band.Read(grad)};
}

}  // namespace

void DefineMatrixGradients(GradientRegistry& gradients) {
  gradients.Define("Einsum", EinsumGradient);
  gradients.Define("Diag", DiagGradient);
  gradients.Define("DiagPart", DiagGradient);
  for (const std::string version : {"", "V2", "V3"}) {
    gradients.Define("MatrixDiag" + version, MatrixDiagGradient);
    gradients.Define("MatrixDiagPart" + version, MatrixDiagPartGradient);
    gradients.Define("MatrixSetDiag" + version, MatrixSetDiagGradient);
  }
}

}  // namespace shoal
