// Gradients of the ops on sparse tensors. Only values have one.

#include <string_view>
#include <vector>

#include "builder/autodiff/gradient_registry.h"
#include "builder/gradients/broadcasting.h"
#include "builder/gradients/families.h"

namespace shoal {
namespace {

// `op` of the node's sparse input, with other values, and of `other`.
Output WithSparseValues(std::string_view op, const GradientContext& c, const Output& values,
                        const Input& other, Attrs attrs = {}) {
  return ops::Apply(op, {c.input(0), values, c.input(2), other}, std::move(attrs));
}

// What `dense`, broadcast, has at each entry of the node's sparse input.
Output AtEntries(const GradientContext& c, const Output& dense) {
  const Output zeros = ops::Zeros(c.graph(), ops::ShapeOf(c.input(1)), dense.dtype());
  return WithSparseValues("SparseDenseCwiseAdd", c, zeros, dense);
}

// The transpose of AtEntries for the node's dense input. A table of positions shows what was read.
Output SummedIntoDense(const GradientContext& c, const Output& values) {
  const Output shape = ops::ShapeOf(c.input(3), DType::kInt64);
  const Output count = ops::NumElements(c.input(3), DType::kInt64);
  const Output positions = AtEntries(c, ops::Reshape(ops::Range(0, count), shape));
  return ops::Reshape(ops::UnsortedSegmentSum(values, positions, count), shape);
}

InputGradients CwiseAddGradient(const GradientContext& c) {
  return {{}, c.grad(), {}, c.needs(3) ? SummedIntoDense(c, c.grad()) : Gradient()};
}

InputGradients CwiseMulGradient(const GradientContext& c) {
  return {{},
          WithSparseValues("SparseDenseCwiseMul", c, c.grad(), Conjugate(c.input(3))),
          {},
          c.needs(3) ? SummedIntoDense(c, c.grad() * Conjugate(c.input(1))) : Gradient()};
}

InputGradients CwiseDivGradient(const GradientContext& c) {
  const Output grad = WithSparseValues("SparseDenseCwiseDiv", c, c.grad(), Conjugate(c.input(3)));
  return {
      {}, grad, {}, c.needs(3) ? SummedIntoDense(c, -grad * Conjugate(c.output())) : Gradient()};
}

InputGradients SparseDenseAddGradient(const GradientContext& c) {
  return {{}, ops::Apply("GatherNd", {c.grad(), c.input(0)}), {}, c.grad()};
}

InputGradients SparseReduceSumGradient(const GradientContext& c) {
  const Output shape = c.input(2);
  const Output rank = ops::NumElements(shape);
  const Output axes = ops::Reshape(c.input(3), {-1}) % rank;
  const Output ones = ops::Ones(c.graph(), ops::ShapeOf(axes), DType::kInt64);
  const Output kept = ops::Apply("DynamicStitch", {ops::Range(0, rank), axes, shape, ones});
  return {{}, AtEntries(c, ops::Reshape(c.grad(), kept))};
}

InputGradients SparseSoftmaxGradient(const GradientContext& c) {
  const Output totals =
      WithSparseValues("SparseReduceSum", c, c.grad() * c.output(), -1, {{"keep_dims", true}});
  return {{}, WithSparseValues("SparseDenseCwiseAdd", c, c.grad(), -totals) * c.output()};
}

// Reordering the entries' positions shows where each value came from.
InputGradients SparseReorderGradient(const GradientContext& c) {
  const Output positions = ops::Range(0, ops::NumElements(c.input(1)));
  const Output sources = ops::AddOp("SparseReorder", {c.input(0), positions, c.input(2)}).output(1);
  return {{}, ops::Gather(c.grad(1), ops::Apply("InvertPermutation", {sources}))};
}

InputGradients FillEmptyRowsGradient(const GradientContext& c) {
  const Operation grads = ops::AddOp("SparseFillEmptyRowsGrad", {c.output(3), c.grad(1)});
  return {{}, grads.output(0), {}, grads.output(1)};
}

InputGradients SparseSliceGradient(const GradientContext& c) {
  return {{}, ops::Apply("SparseSliceGrad", {c.grad(1), c.input(0), c.input(3), c.output(0)})};
}

InputGradients SparseAddGradient(const GradientContext& c) {
  const Operation grads =
      ops::AddOp("SparseAddGrad", {c.grad(1), c.input(0), c.input(3), c.output(0)});
  return {{}, grads.output(0), {}, {}, grads.output(1)};
}

}  // namespace

void DefineSparseGradients(GradientRegistry& gradients) {
  gradients.Define("SparseDenseCwiseAdd", CwiseAddGradient);
  gradients.Define("SparseDenseCwiseMul", CwiseMulGradient);
  gradients.Define("SparseDenseCwiseDiv", CwiseDivGradient);
  gradients.Define("SparseTensorDenseAdd", SparseDenseAddGradient);
  gradients.Define("SparseReduceSum", SparseReduceSumGradient);
  gradients.Define("SparseSoftmax", SparseSoftmaxGradient);
  gradients.Define("SparseReorder", SparseReorderGradient);
  gradients.Define("SparseFillEmptyRows", FillEmptyRowsGradient);
  gradients.Define("SparseSlice", SparseSliceGradient);
  gradients.Define("SparseAdd", SparseAddGradient);
  gradients.DefineNone({"SparseAddGrad", "SparseConcat"});
}

}  // namespace shoal
