#pragma once

#include <set>
#include <vector>

#include "base/memory_limit.h"
#include "plan/partition.h"
#include "plan/placer.h"
#include "plan/prune.h"

namespace shoal {

// A session's placed graph, and the passes that turn a part of it into partitions. Not thread-safe.
class Planner {
 public:
  Planner(const OpRegistry& ops, const TaskSet& tasks, const SessionOptions& options,
          DefaultPlacement rule = DefaultPlacement::kByState)
      : ops_(ops),
        tasks_(tasks),
        graph_(ops),
        placer_(tasks, options, rule),
        log_placement_(options.log_device_placement),
        reports_unplaced_(!options.place_pruned_graph) {}

  int num_nodes() const { return graph_.dataflow().size(); }

  const ImportedGraph& graph() const { return graph_; }

  // For messages; `tensor` need not exist.
  std::string NameOf(Endpoint tensor) const;

  // A node's id is its position among all that were added. If a node is malformed, or they do not
  // fit in memory, none is added. If one cannot be placed, the steps that need it fail, and so does
  // this call unless the session has place_pruned_graph.
  Status Extend(std::vector<NodeDef> nodes);

  // With `verbatim`, every node that the step needs stays a node of its
  // own. `stock_tasks` run TensorFlow: they get none of Shoal's own ops, and their edges are keyed.
  Result<std::vector<Partition>> Plan(const StepSignature& signature, bool verbatim,
                                      const std::set<int>& stock_tasks = {}) const;

  // For each fetch, the positions of the feeds that it depends on.
  Result<std::vector<std::vector<size_t>>> FeedsOfEachFetch(const StepSignature& signature) const;

 private:
  const OpRegistry& ops_;
  const TaskSet& tasks_;
  ImportedGraph graph_;
  Placer placer_;
  const bool log_placement_;
  const bool reports_unplaced_;
  MemoryCharge charge_;
};

}  // namespace shoal
