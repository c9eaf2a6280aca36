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

// For each node, the length of the longest path to it. It can depend only on shallower ones.
std::vector<int> DepthsOf(const GraphEditor& graph, std::span<const int> order);

// For each node, the most times that a path to it goes from one task to another. Merging nodes that
// differ in that would hold up the earlier one's results, and so cost an exchange with a ps.
std::vector<int> CrossingsOf(const GraphEditor& graph, std::span<const int> order);

}  // namespace shoal
