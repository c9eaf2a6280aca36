#pragma once

#include <vector>

#include "graph/dataflow.h"
#include "kernel/op_registry.h"

namespace shoal {

// Moves control-flow nodes to the tasks where they belong, whatever they asked for, copying those
// that several tasks need. Afterwards every edge between tasks carries a token in every iteration,
// a loop's constant crosses once rather than once per iteration, and a branch's input crosses only
// if the branch is taken. `order` is the graph's topological order.
void SettleControlFlow(Dataflow& graph, const std::vector<int>& order, const OpRegistry& ops);

}  // namespace shoal
