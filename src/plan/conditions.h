#pragma once

#include <span>
#include <vector>

#include "plan/graph_editor.h"

// What tells whether nodes may be merged.

namespace shoal {

// A number for each node, such that nodes with the same number are live together, and wait for the
// same queues and iterators. Merging those can neither kill a value nor hold up one that a queue
// needs. `order` has inputs first.
std::vector<int> ConditionsOf(const GraphEditor& graph, std::span<const int> order);

// Tells what a node may be given to do, or to wait for, without changing when a step hangs or
// fails. It knows the nodes that the graph had when it was made.
class Precedence {
 public:
  explicit Precedence(const GraphEditor& graph);

  // Whether, when node `id` is live and has been let through by queues, iterators and assertions,
  // `other` is too.
  bool Implies(int id, int other) const;
  // Whether that holds for what gives `input`, which also makes no cycle and costs no exchange if
  // node `id` takes it.
  bool IsEarly(Endpoint input, int id) const;

 private:
  // These are by node.
  std::vector<int> conditions_;
  std::vector<int> depths_;
  std::vector<int> crossings_;
  // By condition.
  std::vector<std::vector<int>> sets_;
  const GraphEditor& graph_;
};

// For each node, the length of the longest path to it. It can depend only on shallower ones.
std::vector<int> DepthsOf(const GraphEditor& graph, std::span<const int> order);

// For each node, the most times that a path to it goes from one task to another. Merging nodes that
// differ in that would hold up the earlier one's results, and so cost an exchange with a ps.
std::vector<int> CrossingsOf(const GraphEditor& graph, std::span<const int> order);

}  // namespace shoal
