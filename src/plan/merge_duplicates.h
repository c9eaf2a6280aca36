#pragma once

#include <vector>

#include "graph/dataflow.h"

namespace shoal {

// Points the users of a value at an earlier node on the same task that has the same value: a node
// with the same op, attrs and inputs or, for an identity, its input. The nodes that lose their
// users stay behind. `order` is the graph's topological order.
void MergeDuplicates(Dataflow& graph, const std::vector<int>& order);

}  // namespace shoal
