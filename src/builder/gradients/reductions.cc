// Gradients of the ops that work along axes, matrix products among them.

#include "builder/autodiff/gradient_registry.h"
#include "builder/core/widening.h"
#include "builder/gradients/broadcasting.h"
#include "builder/gradients/families.h"

namespace shoal {
namespace {

using Context = const GradientContext&;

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
  const Output wide = Widened(grad);
  return Spread(c, ops::Cast(wide / ops::Cast(ops::Maximum(count, 1), wide.dtype()), grad.dtype()));
}

// Ties share the gradient.
InputGradients ReducedExtremeGradient(Context c) {
  const Output x = c.input(0);
  const Output won = ops::Cast(ops::Equal(x, WithAxesKept(c, c.output())), SumType(x.dtype()));
  const Output shares = won / ops::Sum(won, c.input(1), true) * Widened(WithAxesKept(c, c.grad()));
  return LikeInput(c, ops::Cast(shares, x.dtype()));
}

InputGradients CumsumGradient(Context c) {
  const Attrs attrs = {{"exclusive", c.attr("exclusive")},
                       {"reverse", !c.attr("reverse").AsBool()}};
  return {ops::Apply("Cumsum", {c.grad(), c.input(1)}, attrs)};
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

// The dense factor's gradient is dense, although many of its rows may be zero.
InputGradients SparseProductGradient(Context c) {
  const Output grad = c.grad();
  const Output indices = c.input(0);
  const bool flip_a = c.attr("adjoint_a").AsBool();
  const bool flip_b = c.attr("adjoint_b").AsBool();
  const auto adjoint = [](const Output& x) { return Conjugate(ops::Transpose(x, {1, 0})); };
  InputGradients gradients(4);
  if (c.needs(1)) {
    const Output b = flip_b ? adjoint(c.input(3)) : c.input(3);
    const Output of_rows = ops::Gather(grad, ops::Gather(indices, flip_a ? 1 : 0, 1));
    const Output picked = ops::Gather(b, ops::Gather(indices, flip_a ? 0 : 1, 1));
    const Output sums =
        ops::Cast(ops::Sum(Widened(of_rows) * Widened(Conjugate(picked)), 1), b.dtype());
    gradients[1] = flip_a ? Conjugate(sums) : sums;
  }
  if (c.needs(3)) {
    const Output product = ops::Apply(c.op().type(), {indices, c.input(1), c.input(2), grad},
                                      {{"adjoint_a", !flip_a}});
    gradients[3] = flip_b ? adjoint(product) : product;
  }
  return gradients;
}

}  // namespace

void DefineReductionGradients(GradientRegistry& gradients) {
  gradients.Define("Sum", SumGradient);
  gradients.Define("Mean", MeanGradient);
  gradients.Define("Max", ReducedExtremeGradient);
  gradients.Define("Min", ReducedExtremeGradient);
  gradients.Define("Cumsum", CumsumGradient);
  gradients.Define("MatMul", ProductGradient);
  gradients.Define("BatchMatMul", ProductGradient);
  gradients.Define("BatchMatMulV2", BroadcastProductGradient);
  gradients.Define("SparseTensorDenseMatMul", SparseProductGradient);
}

}  // namespace shoal
