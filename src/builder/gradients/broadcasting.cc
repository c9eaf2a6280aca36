#include "builder/gradients/broadcasting.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <vector>

#include "shoal/ops.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

// The axes of `x` that may have been stretched; nothing if only the step can tell.
std::optional<std::vector<int64_t>> StretchedAxes(const PartialShape& x,
                                                  const PartialShape& other) {
  if (!x.has_rank() || !other.has_rank()) return std::nullopt;
  std::vector<int64_t> axes;
  for (int back = std::min(x.rank(), other.rank()); back > 0; --back) {
    if (other.dim(-back) == 1) continue;
    if (x.dim(-back) == kUnknownDim) return std::nullopt;
    if (x.dim(-back) == 1) axes.push_back(x.rank() - back);
  }
  return axes;
}

}  // namespace

bool KeepsShape(const PartialShape& x, const PartialShape& other) {
  const std::optional<std::vector<int64_t>> stretched = StretchedAxes(x, other);
  return stretched && stretched->empty() && other.rank() <= x.rank();
}

Output SummedToShapeOf(const Output& grad, const Output& x, const PartialShape& other) {
  if (other.rank() == 0) return grad;
  if (x.shape().rank() == 0) return ops::Sum(grad);
  if (const std::optional<std::vector<int64_t>> stretched = StretchedAxes(x.shape(), other)) {
    std::vector<int64_t> added(std::max(other.rank() - x.shape().rank(), 0));
    std::iota(added.begin(), added.end(), 0);
    const Output sum = added.empty() ? grad : ops::Sum(grad, added);
    return stretched->empty() ? sum : ops::Sum(sum, *stretched, true);
  }
  const Output shape = ops::ShapeOf(x);
  const Output axes = ops::Apply("BroadcastGradientArgs", {shape, ops::ShapeOf(grad)});
  return ops::Reshape(ops::Sum(grad, axes), shape);
}

Output AxisMask(const Output& x, const Output& axes) {
  const Output column = ops::Reshape(ops::Cast(axes, DType::kInt32), {-1, 1}) % ops::RankOf(x);
  return ops::Apply("Any", {ops::Equal(column, ops::AllAxes(x)), 0});
}

Output WithAxesKept(const GradientContext& c, const Output& reduced) {
  if (c.attr("keep_dims").AsBool() || c.output().shape().rank() == 0) return reduced;
  const std::optional<Tensor> known = ConstantValue(c.input(1));
  if (known && known->size() == 1) return ops::ExpandDims(reduced, IndexAt(*known));
  const Output x = c.input(0);
  return ops::Reshape(reduced, ops::Select(AxisMask(x, c.input(1)), 1, ops::ShapeOf(x)));
}

Output Conjugate(const Output& x) {
  return x.dtype() == DType::kComplex64 ? ops::Apply("Conj", {x}) : x;
}

}  // namespace shoal
