// Gradients of the ops that work along axes, matrix products among them.

#include <optional>

#include "builder/gradient_registry.h"
#include "builder/gradients/broadcasting.h"
#include "builder/gradients/families.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

using Context = const GradientContext&;

// `reduced`, which has the output's shape, with an axis of size 1 for each that was reduced.
Output WithAxesKept(Context c, const Output& reduced) {
  if (c.attr("keep_dims").AsBool() || c.output().shape().rank() == 0) return reduced;
  const Output x = c.input(0);
  const std::optional<Tensor> known = ConstantValue(c.input(1));
  if (known && known->size() == 1) return ops::ExpandDims(reduced, IndexAt(*known));
  const Output rank = ops::RankOf(x);
  const Output axes = ops::Reshape(ops::Cast(c.input(1), DType::kInt32), {-1, 1}) % rank;
  const Output is_reduced = ops::Apply("Any", {ops::Equal(axes, ops::AllAxes(x)), 0});
  return ops::Reshape(reduced, ops::Select(is_reduced, 1, ops::ShapeOf(x)));
}

// Sets what the graph knew of the input's shape, which a shape worked out in the step hides.
InputGradients LikeInput(Context c, const Output& gradient) {
  gradient.set_shape(c.input(0).shape());
  return {gradient};
}

InputGradients Spread(Context c, const Output& reduced) {
  return LikeInput(c, ops::BroadcastTo(WithAxesKept(c, reduced), ops::ShapeOf(c.input(0))));
}

InputGradients SumGradient(Context c) { return Spread(c, c.grad()); }

InputGradients MeanGradient(Context c) {
  const Output grad = c.grad();
  const Output count = ops::NumElements(c.input(0), DType::kInt64) /
                       ops::Maximum(ops::NumElements(grad, DType::kInt64), 1);
  // A half cannot hold a large count.
  const DType wide = SizeOf(grad.dtype()) < sizeof(float) ? DType::kFloat32 : grad.dtype();
  return Spread(c, ops::Cast(ops::Cast(grad, wide) / ops::Cast(count, wide), grad.dtype()));
}

// Ties share the gradient.
InputGradients ExtremeGradient(Context c) {
  const Output x = c.input(0);
  const Output won = ops::Cast(ops::Equal(x, WithAxesKept(c, c.output())), x.dtype());
  return LikeInput(c, won / ops::Sum(won, c.input(1), true) * WithAxesKept(c, c.grad()));
}

// The product of the others is the whole product over this one, once zeros are set aside.
InputGradients ProdGradient(Context c) {
  const Output x = Conjugate(c.input(0));
  const Output is_zero = ops::Equal(x, 0);
  const Output zeros = ops::Cast(is_zero, DType::kInt64);
  const Output no_other_zero = ops::Equal(ops::Sum(zeros, c.input(1), true), zeros);
  const Output factors = ops::Select(is_zero, 1, x);
  const Output others =
      ops::Select(no_other_zero, ops::Prod(factors, c.input(1), true) / factors, 0);
  return LikeInput(c, others * WithAxesKept(c, c.grad()));
}

Output Scan(Context c, std::string_view op, const Output& x, bool exclusive, bool backwards) {
  return ops::Apply(
      op, {x, c.input(1)},
      {{"exclusive", exclusive}, {"reverse", c.attr("reverse").AsBool() != backwards}});
}

// For each element, the sum of `x` over the outputs that it is part of.
Output SumOverOutputs(Context c, const Output& x) {
  return Scan(c, "Cumsum", x, c.attr("exclusive").AsBool(), true);
}

InputGradients CumsumGradient(Context c) { return {SumOverOutputs(c, c.grad())}; }

// Dividing the products by an element works but for a zero, of which only the first matters.
InputGradients CumprodGradient(Context c) {
  const Output grad = c.grad();
  const Output x = Conjugate(c.input(0));
  const Output is_zero = ops::Equal(x, 0);
  const Output zeros_before = Scan(c, "Cumsum", ops::Cast(is_zero, DType::kInt64), true, false);
  const Output is_first_zero = is_zero & ops::Equal(zeros_before, 0);
  const Output without =
      Scan(c, "Cumprod", ops::Select(is_first_zero, 1, x), c.attr("exclusive").AsBool(), false);
  const Output quotient =
      ops::Apply("DivNoNan", {SumOverOutputs(c, grad * Conjugate(c.output())), x});
  return LikeInput(c, ops::Select(is_first_zero, SumOverOutputs(c, grad * without), quotient));
}

// MatMul transposes, where the batched ops also conjugate.
InputGradients ProductGradient(Context c) {
  const bool is_batched = c.op().type() != "MatMul";
  const char* flip_first = is_batched ? "adj_x" : "transpose_a";
  const char* flip_second = is_batched ? "adj_y" : "transpose_b";
  const auto product = [&](const Output& x, bool flip_x, const Output& y, bool flip_y) {
    return ops::Apply(c.op().type(), {x, y}, {{flip_first, flip_x}, {flip_second, flip_y}});
  };
  const Output grad = c.grad();
  const Output a = is_batched ? c.input(0) : Conjugate(c.input(0));
  const Output b = is_batched ? c.input(1) : Conjugate(c.input(1));
  const bool flip_a = c.attr(flip_first).AsBool();
  const bool flip_b = c.attr(flip_second).AsBool();
  InputGradients gradients(2);
  if (c.needs(0))
    gradients[0] = flip_a ? product(b, flip_b, grad, true) : product(grad, false, b, !flip_b);
  if (c.needs(1))
    gradients[1] = flip_b ? product(grad, true, a, flip_a) : product(a, !flip_a, grad, false);
  return gradients;
}

InputGradients BroadcastProductGradient(Context c) {
  InputGradients gradients = ProductGradient(c);
  for (const int i : {0, 1}) {
    PartialShape batches = c.input(1 - i).shape();
    if (batches.has_rank()) batches = batches.Slice(0, batches.rank() - 2).Concat({1, 1});
    if (gradients[i]) gradients[i] = SummedToShapeOf(gradients[i].values(), c.input(i), batches);
  }
  return gradients;
}

}  // namespace

void DefineReductionGradients(GradientRegistry& gradients) {
  gradients.Define("Sum", SumGradient);
  gradients.Define("Mean", MeanGradient);
  gradients.Define("Max", ExtremeGradient);
  gradients.Define("Min", ExtremeGradient);
  gradients.Define("Prod", ProdGradient);
  gradients.Define("Cumsum", CumsumGradient);
  gradients.Define("Cumprod", CumprodGradient);
  gradients.Define("MatMul", ProductGradient);
  gradients.Define("BatchMatMul", ProductGradient);
  gradients.Define("BatchMatMulV2", BroadcastProductGradient);
}

}  // namespace shoal
