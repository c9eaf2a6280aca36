#pragma once

#include <memory>
#include <span>
#include <vector>

#include "builder/flow/region.h"
#include "graph/dataflow.h"
#include "graph/frames.h"

namespace shoal::builder {

// Finds the loops of a graph that is being imported, and makes regions of them as WhileLoop would
// have, so that they have gradients.
//
// A nest of loops stays plain nodes, through which a gradient is an error, if one of its loops is
// built in another way or is itself a gradient.
class ImportedLoops {
 public:
  // `graph` must outlive this.
  explicit ImportedLoops(const Dataflow& graph);

  // Changes `order`, in which inputs come first, if a loop's Exit precedes one of its Enters.
  void PutEntersFirst(std::vector<int>& order) const;
  // `nodes`, by their ids in the graph, are connected but not published. They are in `outer`.
  void MakeRegions(std::span<const std::unique_ptr<NodeState>> nodes, Region* outer) const;

 private:
  // The ids of a LoopVariable's nodes. A pruned graph may lack the last two.
  struct Variable {
    int enter = -1;
    int merge = -1;
    int advance = -1;
    int fork = -1;
    int exit = -1;
  };
  struct Loop {
    std::vector<Variable> variables;
    std::vector<int> enters;
    bool is_usable = true;
  };

  // Adds the node to the loop that it is in. False if that makes the loop unusable.
  bool Note(int id, Loop& loop);
  bool RecallsForwardValue(const Node& node) const;
  // Tells each node that recalls a forward value which one, so that a path through it is found.
  void LinkRecalledValues(std::span<const std::unique_ptr<NodeState>> nodes) const;

  const Dataflow& graph_;
  Frames frames_;
  // By frame; empty if the graph has no loop.
  std::vector<Loop> loops_;
  // For a variable's Merge or Switch, its position among its loop's variables; else -1.
  std::vector<int> variable_of_;
};

}  // namespace shoal::builder
