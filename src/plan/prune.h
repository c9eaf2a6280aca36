#pragma once

#include <compare>
#include <vector>

#include "graph/dataflow.h"
#include "kernel/op_registry.h"
#include "plan/placer.h"

namespace shoal {

// What a step takes, gives and runs, in terms of the session's graph.
struct StepSignature {
  auto operator<=>(const StepSignature& other) const = default;

  std::vector<Endpoint> feeds;
  std::vector<Endpoint> fetches;
  std::vector<int> targets;
};

// The part of a graph that one step needs.
struct PrunedGraph {
  // It has a feed node for each feed and a fetch node for each fetch, on the session's own task.
  Dataflow graph;
  // The nodes that must run although nothing may consume them.
  std::vector<int> targets;
};

// Fails if `signature` does not fit the graph, or needs a node that `placer` could not place.
Result<PrunedGraph> Prune(const Dataflow& whole, const Placer& placer,
                          const StepSignature& signature, int own_task, const OpRegistry& ops);

// Marks `roots` and all that they depend on.
std::vector<bool> Ancestors(const Dataflow& graph, std::vector<int> roots);

}  // namespace shoal
