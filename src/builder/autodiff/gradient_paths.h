#pragma once

#include <map>
#include <unordered_set>
#include <vector>

#include "builder/flow/region.h"

namespace shoal::builder {

// Whether a gradient can flow along such an edge.
bool IsDifferentiable(DType dtype);

// The part of a graph through which some tensors `ys` depend on others, `xs`.
class GradientPaths {
 public:
  // `home` is the region in which the gradient is asked for.
  GradientPaths(const std::vector<Output>& ys, const std::vector<Output>& xs,
                const std::vector<Output>& stops, const Region* home);

  // Whether `tensor` is on a path, so that its gradient is wanted.
  bool Includes(const Output& tensor) const { return tensors_.contains(tensor); }
  // Whether its gradient goes on to the node that made it.
  bool PassesThrough(const Output& tensor) const { return !stops_.contains(tensor); }
  // The nodes with an input on a path whose innermost loop is `loop`, consumers first. Null stands
  // for the loops around `home` too.
  const std::vector<Operation>& NodesIn(const LoopRegion* loop) { return nodes_[loop]; }

 private:
  std::unordered_set<Output> stops_;
  std::unordered_set<Output> tensors_;
  std::map<const LoopRegion*, std::vector<Operation>> nodes_;
};

}  // namespace shoal::builder
