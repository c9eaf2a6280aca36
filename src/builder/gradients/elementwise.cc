// Gradients of the ops that apply one function to each element.

#include <numbers>
#include <optional>

#include "base/function_ref.h"
#include "builder/autodiff/gradient_registry.h"
#include "builder/core/widening.h"
#include "builder/gradients/broadcasting.h"
#include "builder/gradients/families.h"

namespace shoal {
namespace {

using Context = const GradientContext&;
using Lazy = FunctionRef<Output()>;

// An input or the output, as a derivative needs it: conjugated if it is complex.
Output X(Context c, int input = 0) { return Conjugate(c.input(input)); }
Output Y(Context c) { return Conjugate(c.output()); }

// For an op that broadcasts two inputs; each gradient is built, at full size, only if needed.
InputGradients OfBoth(Context c, Lazy of_x, Lazy of_y) {
  InputGradients gradients(2);
  if (c.needs(0)) gradients[0] = SummedToShapeOf(of_x(), c.input(0), c.input(1).shape());
  if (c.needs(1)) gradients[1] = SummedToShapeOf(of_y(), c.input(1), c.input(0).shape());
  return gradients;
}

Attrs AlphaOf(Context c) {
  const AttrValue* alpha = c.op().attrs().Find("alpha");
  return alpha == nullptr ? Attrs() : Attrs{{"alpha", *alpha}};
}

// The gradient ops of the roots and the reciprocal conjugate their `y` themselves.
bool ConjugatesResult(std::string_view op) {
  return !op.starts_with("Tanh") && !op.starts_with("Sigmoid");
}

// For the ops whose gradient is an op of its own, named after them.
InputGradients FromResult(Context c) {
  return {ops::Apply(c.op().type() + "Grad",
                     {ConjugatesResult(c.op().type()) ? c.output() : Y(c), c.grad()})};
}
InputGradients FromActivations(Context c) {
  return {ops::Apply(c.op().type() + "Grad", {c.grad(), c.output()})};
}
InputGradients FromFeatures(Context c) {
  return {ops::Apply(c.op().type() + "Grad", {c.grad(), c.input(0)}, AlphaOf(c))};
}

// The gradient of an input on which the output depends with slope 1. Rows stay rows if the input is
// known not to have been stretched.
Gradient OfTerm(Context c, int input) {
  if (!c.needs(input)) return {};
  const PartialShape other = c.input(1 - input).shape();
  if (KeepsShape(c.input(input).shape(), other)) return c.arrived();
  return SummedToShapeOf(c.grad(), c.input(input), other);
}

Gradient Negated(const Gradient& gradient) {
  return gradient ? WithValues(gradient, -gradient.values()) : gradient;
}

InputGradients AddGradient(Context c) { return {OfTerm(c, 0), OfTerm(c, 1)}; }

InputGradients SubGradient(Context c) { return {OfTerm(c, 0), Negated(OfTerm(c, 1))}; }

InputGradients MulGradient(Context c) {
  const Output grad = c.grad();
  return OfBoth(
      c, [&] { return grad * X(c, 1); }, [&] { return grad * X(c, 0); });
}

// In 16 bits, either quotient may overflow although their product does not.
InputGradients DivGradient(Context c) {
  const DType dtype = c.output().dtype();
  const Output divisor = Widened(X(c, 1));
  const auto divided = [&](const Output& x) {
    return ops::Apply(c.op().type(), {Widened(x), divisor});
  };
  const Output quotient = divided(c.grad());
  InputGradients gradients = OfBoth(
      c, [&] { return quotient; },
      [&] { return -quotient * (divisor.dtype() == dtype ? Y(c) : divided(X(c))); });
  for (Gradient& gradient : gradients) {
    if (gradient) gradient = ops::Cast(gradient.values(), dtype);
  }
  return gradients;
}

InputGradients ModGradient(Context c) {
  if (!c.needs(1)) return {OfTerm(c, 0)};
  const char* division = c.op().type() == "FloorMod" ? "FloorDiv" : "TruncateDiv";
  const Output of_divisor = -c.grad() * ops::Apply(division, {c.input(0), c.input(1)});
  return {OfTerm(c, 0), SummedToShapeOf(of_divisor, c.input(1), c.input(0).shape())};
}

bool IsKnownToBeNonzero(const Output& x) {
  if (x.shape().rank() != 0 || !ConstantValue(x)) return false;
  const std::optional<Tensor> is_nonzero = ConstantValue(ops::NotEqual(x, 0));
  return is_nonzero && is_nonzero->scalar<bool>();
}

InputGradients PowGradient(Context c) {
  const Output grad = c.grad();
  const Output x = X(c, 0);
  const Output y = X(c, 1);
  const auto of_exponent = [&] {
    // Where there is no logarithm, the exponent counts as a constant.
    const Output has_log = x.dtype() == DType::kComplex64 ? ops::NotEqual(x, 0) : x > 0;
    return grad * Y(c) * ops::Log(ops::Select(has_log, x, 1));
  };
  const auto of_base = [&] {
    // The power 0, which repeated differentiation arrives at, is flat at 0 too.
    const Output base =
        IsKnownToBeNonzero(y) ? x : ops::Select(ops::Equal(x, 0) & ops::Equal(y, 0), 1, x);
    return grad * y * ops::Pow(base, y - 1);
  };
  return OfBoth(c, of_base, of_exponent);
}

// A tie goes to x.
InputGradients ExtremeGradient(Context c) {
  const Output grad = c.grad();
  const Output x_won =
      c.op().type() == "Maximum" ? c.input(0) >= c.input(1) : c.input(0) <= c.input(1);
  return OfBoth(
      c, [&] { return ops::Select(x_won, grad, 0); }, [&] { return ops::Select(x_won, 0, grad); });
}

InputGradients SquaredDifferenceGradient(Context c) {
  // The result is real, so only the real part of its gradient counts.
  const Output grad = c.grad();
  const Output of_x = (grad + Conjugate(grad)) * (c.input(0) - c.input(1));
  return OfBoth(
      c, [&] { return of_x; }, [&] { return -of_x; });
}

InputGradients SelectGradient(Context c) {
  const Output grad = c.grad();
  const Output zeros = ops::ZerosLike(grad);
  return {{},
          ops::Apply("Select", {c.input(0), grad, zeros}),
          ops::Apply("Select", {c.input(0), zeros, grad})};
}

InputGradients SelectV2Gradient(Context c) {
  const Output grad = c.grad();
  const PartialShape whole = c.output().shape();
  InputGradients gradients(3);
  if (c.needs(1))
    gradients[1] = SummedToShapeOf(ops::Select(c.input(0), grad, 0), c.input(1), whole);
  if (c.needs(2))
    gradients[2] = SummedToShapeOf(ops::Select(c.input(0), 0, grad), c.input(2), whole);
  return gradients;
}

InputGradients CheckNumericsGradient(Context c) {
  const std::string message = "in the gradient of: " + c.attr("message").AsString();
  return {ops::Apply("CheckNumerics", {c.grad()}, {{"message", message}})};
}

// A gradient op (y, dy) is linear in dy, and `of_y` is its slope in y, divided by dy.
InputGradients OfResultGradient(Context c, const Output& of_y) {
  const Output grad = c.grad();
  const Output pull =
      ConjugatesResult(c.op().type()) ? Conjugate(grad) * c.input(1) : grad * X(c, 1);
  return {pull * Conjugate(of_y), ops::Apply(c.op().type(), {X(c), grad})};
}

// A gradient op (gradients, features) is linear in the gradients, and `slope`, if there is one, is
// its slope in the features, divided by the gradients.
InputGradients OfActivationGradient(Context c, const Output& slope = {}) {
  const Output grad = c.grad();
  return {ops::Apply(c.op().type(), {grad, c.input(1)}, AlphaOf(c)),
          slope ? grad * c.input(0) * slope : ops::ZerosLike(c.input(1))};
}

struct Entry {
  const char* op;
  GradientFunction function;
};

#define SHOAL_GRADIENT(op, ...)                                 \
  {                                                             \
    op, [](Context c) -> InputGradients { return __VA_ARGS__; } \
  }
const Entry kFormulas[] = {
    SHOAL_GRADIENT("Neg", {Negated(c.arrived())}),
    SHOAL_GRADIENT("Conj", {WithValues(c.arrived(), Conjugate(c.arrived().values()))}),
    SHOAL_GRADIENT("Abs", {c.grad() * ops::Sign(c.input(0))}),
    SHOAL_GRADIENT("Sign", {ops::ZerosLike(c.input(0))}),
    SHOAL_GRADIENT("Square", {c.grad() * (X(c) * 2)}),
    SHOAL_GRADIENT("Exp", {c.grad() * Y(c)}),
    SHOAL_GRADIENT("Expm1", {c.grad() * ops::Exp(X(c))}),
    SHOAL_GRADIENT("Log", {c.grad() / X(c)}),
    SHOAL_GRADIENT("Log1p", {c.grad() / (X(c) + 1)}),
    SHOAL_GRADIENT("Sin", {c.grad() * ops::Apply("Cos", {X(c)})}),
    SHOAL_GRADIENT("Cos", {-c.grad() * ops::Apply("Sin", {X(c)})}),
    SHOAL_GRADIENT("Erf",
                   {c.grad() * (2 * std::numbers::inv_sqrtpi) * ops::Exp(-ops::Square(X(c)))}),
    SHOAL_GRADIENT("Cast",
                   {WithValues(c.arrived(), ops::Cast(c.arrived().values(), c.input(0).dtype()))}),
    SHOAL_GRADIENT("AddN", InputGradients(c.op().num_inputs(), c.arrived())),
    SHOAL_GRADIENT("SqrtGrad", OfResultGradient(c, -0.5 / ops::Square(c.input(0)))),
    SHOAL_GRADIENT("RsqrtGrad", OfResultGradient(c, -1.5 * ops::Square(c.input(0)))),
    SHOAL_GRADIENT("ReciprocalGrad", OfResultGradient(c, -2 * c.input(0))),
    SHOAL_GRADIENT("TanhGrad", OfResultGradient(c, -2 * c.input(0))),
    SHOAL_GRADIENT("SigmoidGrad", OfResultGradient(c, 1 - 2 * c.input(0))),
    SHOAL_GRADIENT("ReluGrad", OfActivationGradient(c)),
    SHOAL_GRADIENT("Relu6Grad", OfActivationGradient(c)),
    SHOAL_GRADIENT("LeakyReluGrad", OfActivationGradient(c)),
    SHOAL_GRADIENT("EluGrad",
                   OfActivationGradient(c, ops::Cast(c.input(1) < 0, c.input(1).dtype()))),
    SHOAL_GRADIENT("SeluGrad",
                   OfActivationGradient(c, ops::Cast(c.input(1) < 0, c.input(1).dtype()))),
    SHOAL_GRADIENT("SoftplusGrad",
                   OfActivationGradient(c, ops::Sigmoid(c.input(1)) * ops::Sigmoid(-c.input(1)))),
    SHOAL_GRADIENT("SoftsignGrad",
                   OfActivationGradient(
                       c, -2 * ops::Sign(c.input(1)) / ops::Pow(ops::Abs(c.input(1)) + 1, 3))),
};
#undef SHOAL_GRADIENT

}  // namespace

void DefineElementwiseGradients(GradientRegistry& gradients) {
  const auto define = [&](std::initializer_list<const char*> ops, GradientFunction function) {
    for (const char* op : ops) gradients.Define(op, function);
  };
  for (const Entry& entry : kFormulas) gradients.Define(entry.op, entry.function);
  define({"Sqrt", "Rsqrt", "Reciprocal", "Tanh", "Sigmoid"}, FromResult);
  // Their results serve as well as their inputs, which Relu may then overwrite.
  define({"Relu", "Relu6", "Elu", "Selu"}, FromActivations);
  define({"Softplus", "Softsign", "LeakyRelu"}, FromFeatures);
  define({"Add", "AddV2"}, AddGradient);
  define({"Sub"}, SubGradient);
  define({"Mul"}, MulGradient);
  define({"Div", "RealDiv", "DivNoNan"}, DivGradient);
  define({"FloorMod", "TruncateMod", "Mod"}, ModGradient);
  define({"Pow"}, PowGradient);
  define({"Maximum", "Minimum"}, ExtremeGradient);
  define({"SquaredDifference"}, SquaredDifferenceGradient);
  define({"Select"}, SelectGradient);
  define({"SelectV2"}, SelectV2Gradient);
  define({"CheckNumerics"}, CheckNumericsGradient);
  gradients.DefineNone({"Floor", "Ceil", "Round", "Rint", "FloorDiv", "TruncateDiv", "Range"});
}

}  // namespace shoal
