// Gradients of the ops that multiply many elements.
//
// An element's slope is the product of the others. Dividing the whole product by that element fails
// at zeros and when the whole is out of range, so the formulas here are polynomials, and so are
// their own gradients.

#include "builder/gradients/products.h"

#include <optional>

#include "builder/autodiff/gradient_registry.h"
#include "builder/core/scopes.h"
#include "builder/gradients/broadcasting.h"
#include "builder/gradients/families.h"
#include "shoal/control_flow.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

// Products of some of the factors may be out of range although the result is not.
Output AsFactor(const Output& x) {
  return IsFloating(x.dtype()) ? ops::Cast(x, DType::kFloat64) : x;
}

// a * b, but that a zero outweighs a partial product that has overflowed.
Output Times(const Output& a, const Output& b) {
  if (!IsFloating(a.dtype())) return a * b;
  const Output vanishes =
      (ops::Equal(a, 0) & ops::Apply("IsInf", {b})) | (ops::Equal(b, 0) & ops::Apply("IsInf", {a}));
  return ops::Select(vanishes, 0, a) * ops::Select(vanishes, 0, b);
}

Output AllOf(const Output& flags) {
  const Output all = ops::Apply("All", {flags, ops::AllAxes(flags)});
  all.set_shape({});
  return all;
}

// `x` moved along each axis by that element of `offsets`, an int64 vector. Zeros move in.
Output Shifted(const Output& x, const Output& offsets) {
  const Output behind = ops::Maximum(-offsets, 0);
  const Output padded = ops::Apply("Pad", {x, ops::Stack({ops::Maximum(offsets, 0), behind}, 1)});
  const Output shifted = ops::Slice(padded, behind, ops::ShapeOf(x, DType::kInt64));
  shifted.set_shape(x.shape());
  return shifted;
}

// The equation s = terms + factors * Shifted(s, step), where `step` is 1 or -1 for one axis.
struct Recurrence {
  // Each iteration doubles how far back the terms reach.
  Output Unroll() const {
    const Output shape = ops::ShapeOf(terms, DType::kInt64);
    const auto is_short = [&](const Outputs& now) { return AllOf(ops::Abs(now[2]) < shape); };
    const auto redouble = [](const Outputs& now) -> Outputs {
      return {now[0] + Times(now[1], Shifted(now[0], now[2])),
              Times(now[1], Shifted(now[1], now[2])), now[2] * 2};
    };
    const WhileOptions options = {.shape_invariants = std::vector(3, PartialShape::Unknown())};
    return WhileLoop(is_short, redouble, {terms, factors, step}, options)[0];
  }

  // Gives `solution`, however it was computed, the gradient that follows from the equation.
  Output Differentiable(const Output& solution) const {
    solution.set_shape(terms.shape());
    return ops::Apply("IdentityN", {solution, factors, terms, step},
                      {{std::string(builder::kGradientNameAttr), "LinearRecurrence"}});
  }

  Output Solve() const { return Differentiable(Unroll()); }

  Output factors;
  Output terms;
  Output step;
};

// The gradient obeys the same kind of equation, in the other direction.
InputGradients RecurrenceGradient(const GradientContext& c) {
  const Output step = c.input(3);
  const Output of_terms =
      Recurrence{Shifted(Conjugate(c.input(1)), -step), c.grad(), -step}.Solve();
  return {{}, Times(of_terms, Conjugate(Shifted(c.output(), step))), of_terms};
}

Output Running(std::string_view op, const Output& x, const Input& axis, bool exclusive,
               bool reverse) {
  return ops::Apply(op, {x, axis}, {{"exclusive", exclusive}, {"reverse", reverse}});
}

Output ProductsOfOthersAlong(const Output& x, const Input& axis) {
  return Times(Running("Cumprod", x, axis, true, false), Running("Cumprod", x, axis, true, true));
}

// Lays `x` out as a matrix whose rows are multiplied.
Output ProductsOfOthersOver(const Output& x, const Output& is_reduced) {
  const Output kept = ops::Squeeze(ops::Apply("Where", {~is_reduced}), {1});
  const Output reduced = ops::Squeeze(ops::Apply("Where", {is_reduced}), {1});
  const Output order = ops::Concat({kept, reduced}, 0);
  const Output shape = ops::ShapeOf(x, DType::kInt64);
  const Output matrix = ops::Reshape(
      ops::Transpose(x, order),
      ops::Stack({ops::Prod(ops::Gather(shape, kept)), ops::Prod(ops::Gather(shape, reduced))}));
  return ops::Transpose(ops::Reshape(ProductsOfOthersAlong(matrix, 1), ops::Gather(shape, order)),
                        ops::Apply("InvertPermutation", {order}));
}

InputGradients ProdGradient(const GradientContext& c) {
  const Output x = AsFactor(Conjugate(c.input(0)));
  const std::optional<Tensor> axes = ConstantValue(c.input(1));
  const Output others = axes && axes->size() == 1
                            ? ProductsOfOthersAlong(x, IndexAt(*axes))
                            : ProductsOfOthersOver(x, AxisMask(x, c.input(1)));
  return {ops::Cast(others * AsFactor(WithAxesKept(c, c.grad())), c.input(0).dtype())};
}

// An element's slope is the product before it, times a weighted sum of the products after it.
InputGradients CumprodGradient(const GradientContext& c) {
  const Output x = AsFactor(Conjugate(c.input(0)));
  const Output axis = c.input(1);
  const bool reverse = c.attr("reverse").AsBool();
  const Output back = ops::Cast(AxisMask(x, axis), DType::kInt64) * (reverse ? 1 : -1);
  Output grad = AsFactor(c.grad());
  if (c.attr("exclusive").AsBool()) grad = Shifted(grad, back);
  const Recurrence after = {Shifted(x, back), grad, back};

  Output sums;
  if (IsFloating(x.dtype())) {
    // Division is far quicker, and as good while the running products stay well within range.
    const Output products = Running("Cumprod", x, axis, false, reverse);
    const Output quotients = Running("Cumsum", grad * products, axis, false, !reverse) / products;
    const Output is_sound = ops::Apply("IsFinite", {quotients}) & (ops::Abs(products) > 1e-150);
    sums = Cond(
        AllOf(is_sound), [&] { return quotients; }, [&] { return after.Unroll(); });
  } else {
    sums = after.Unroll();
  }
  const Output before = Running("Cumprod", x, axis, true, reverse);
  return {ops::Cast(Times(before, after.Differentiable(sums)), c.input(0).dtype())};
}

}  // namespace

Output ProductsOfOtherRows(const Output& data, const Output& ids) {
  const Output shape = ops::ShapeOf(data, DType::kInt64);
  const Output row_size = ops::Prod(ops::RowsFrom(shape, ops::RankOf(ids)));
  const Output matrix_shape = ops::Stack({ops::NumElements(ids, DType::kInt64), row_size});
  // The keys are positive, so that none equals a zero that Shifted moves in.
  const Output unsorted = ops::Maximum(ops::Cast(ops::Reshape(ids, {-1}), DType::kInt64), -1) + 2;
  const Operation sorted = ops::AddOp("TopKV2", {unsorted, ops::NumElements(ids)});
  const Output keys = ops::ExpandDims(sorted.output(0), 1);
  const Output x = ops::Gather(ops::Reshape(AsFactor(data), matrix_shape), sorted.output(1));

  const auto products_so_far = [&](int64_t direction) {
    const Output step = ops::Constant(data.graph(), {direction, int64_t{0}}, DType::kInt64);
    const Output continues = ops::Equal(keys, Shifted(keys, step));
    const Output starts = ops::BroadcastTo(ops::Cast(~continues, x.dtype()), matrix_shape);
    return Recurrence{ops::Select(continues, Shifted(x, step), 0), starts, step}.Solve();
  };
  const Output before = products_so_far(1);
  const Output others = Times(before, products_so_far(-1));
  return ops::Reshape(ops::Gather(others, ops::Apply("InvertPermutation", {sorted.output(1)})),
                      shape);
}

void DefineProductGradients(GradientRegistry& gradients) {
  gradients.Define("Prod", ProdGradient);
  gradients.Define("Cumprod", CumprodGradient);
  gradients.Define("LinearRecurrence", RecurrenceGradient);
}

}  // namespace shoal
