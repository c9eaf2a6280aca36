#pragma once

#include <vector>

#include "graph/dataflow.h"
#include "kernel/op_registry.h"

namespace shoal {

// Turns each small, stateless node whose inputs are constants on its own task into a constant on
// that task. A node that would fail is left to fail in its step. The constants that fed it stay
// behind, unused. `order` is the graph's topological order.
void FoldConstants(Dataflow& graph, const std::vector<int>& order, const OpRegistry& ops);

}  // namespace shoal
