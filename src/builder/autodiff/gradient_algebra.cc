#include "builder/autodiff/gradient_algebra.h"

#include <algorithm>
#include <map>

#include "builder/autodiff/gradient_registry.h"
#include "builder/core/growing.h"
#include "builder/core/scopes.h"

namespace shoal::builder {
namespace {

// Terms on one device are added there first, so that only one tensor leaves it.
Output SumDense(const std::vector<Gradient>& terms) {
  std::map<std::string, std::vector<Output>> by_device;
  for (const Gradient& term : terms) {
    const Output dense = term.dense();
    by_device[dense.op().device()].push_back(dense);
  }
  std::vector<Output> subtotals;
  for (const auto& [device, local] : by_device) {
    const Scope beside = PlaceLike(local[0].op());
    subtotals.push_back(ops::AddN(local));
  }
  return ops::AddN(subtotals);
}

IndexedSlices SumSparse(const std::vector<Gradient>& terms) {
  const IndexedSlices& first = terms[0].slices();
  const bool is_mixed = std::any_of(terms.begin(), terms.end(), [&](const Gradient& term) {
    return term.slices().indices.dtype() != first.indices.dtype();
  });
  std::vector<Input> values;
  std::vector<Input> indices;
  for (const Gradient& term : terms) {
    const Output rows = term.slices().indices;
    values.emplace_back(term.values());
    indices.emplace_back(is_mixed ? ops::Cast(rows, DType::kInt64) : rows);
  }
  return {ops::Concat(values, 0), ops::Concat(indices, 0), first.dense_shape};
}

// For a branch that does not use `x`, where the other gives it the gradient `like`. Rows of zeros
// would add keys to a growing table.
Gradient NoGradient(const Output& x, const Gradient& like) {
  const DType dtype = like.values().dtype();
  if (!IsGrowing(x)) return ops::Zeros(x.graph(), ShapeOfValue(x), dtype);
  return IndexedSlices{ops::Zeros(x.graph(), Shape{0, HandleShapes(x).at(0).dim(1)}, dtype),
                       ops::Zeros(x.graph(), {0}, like.slices().indices.dtype())};
}

}  // namespace

IndexedSlices AsSlices(const Gradient& gradient, DType index_type) {
  if (gradient.is_sparse()) {
    return {gradient.values(), ops::Cast(gradient.slices().indices, index_type)};
  }
  const Output rows = ops::At(ops::ShapeOf(gradient.values(), index_type), 0);
  return {gradient.values(), ops::Range(0, rows)};
}

Gradient SumGradients(const std::vector<Gradient>& terms) {
  if (terms.size() == 1) return terms[0];
  const auto is_sparse = [](const Gradient& term) { return term.is_sparse(); };
  if (std::all_of(terms.begin(), terms.end(), is_sparse)) return SumSparse(terms);
  return SumDense(terms);
}

Gradient CaptureGradient(Region* region, const Gradient& gradient) {
  if (!gradient) return {};
  IndexedSlices parts = gradient.slices();
  for (Output* part : {&parts.values, &parts.indices, &parts.dense_shape}) {
    if (*part) *part = Capture(region, *part);
  }
  return parts;
}

Gradient JoinGradients(const Output& x, BranchRegion& branch, Gradient own, Gradient others) {
  if (!own) return JoinGradients(x, branch.other(), others, own);
  GraphState& graph = *NodeOf(x).graph;
  const bool is_sparse = own.is_sparse() && (!others || others.is_sparse());
  if (!others) {
    const Scope inside = InRegion(graph, &branch.other());
    others = NoGradient(x, own);
  }
  if (!is_sparse) {
    const auto dense_in = [&](BranchRegion& region, const Gradient& gradient) {
      const Scope inside = InRegion(graph, &region);
      return gradient.dense();
    };
    const Output dense = dense_in(branch, own);
    return branch.Join(dense, dense_in(branch.other(), others), "cond_grad");
  }
  const auto is_wide = [](const Gradient& gradient) {
    return gradient.is_sparse() && gradient.slices().indices.dtype() == DType::kInt64;
  };
  const DType index_type = is_wide(own) || is_wide(others) ? DType::kInt64 : DType::kInt32;
  const auto slices_in = [&](BranchRegion& region, const Gradient& gradient) {
    const Scope inside = InRegion(graph, &region);
    return AsSlices(gradient, index_type);
  };
  const IndexedSlices a = slices_in(branch, own);
  const IndexedSlices b = slices_in(branch.other(), others);
  return IndexedSlices{branch.Join(a.values, b.values, "cond_grad"),
                       branch.Join(a.indices, b.indices, "indices"), ShapeOfValue(x)};
}

void GateGradients(std::vector<Gradient>& gradients) {
  std::vector<Operation> producers;
  for (const Gradient& gradient : gradients) {
    if (gradient) producers.push_back(gradient.values().op());
  }
  if (producers.size() < 2) return;
  const Graph graph = producers[0].graph();
  const Scope named = graph.NameScope("tuple");
  const Operation all = ops::Group(graph, producers);
  for (Gradient& gradient : gradients) {
    if (!gradient) continue;
    gradient = WithValues(gradient, ops::After({all}, gradient.values()));
  }
}

}  // namespace shoal::builder
