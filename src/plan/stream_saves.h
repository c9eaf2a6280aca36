#pragma once

#include <set>

#include "graph/dataflow.h"
#include "kernel/op_registry.h"

namespace shoal {

// Lets each SaveV2 read its variables in pieces, instead of being given their whole values, which
// an update during the save would have to copy. It takes a placed graph, or one task's partition.
//
// It applies to an input that is a ref, and to one that comes from a ref or a ReadVariableOp
// through identities that nothing else uses or waits for. Nothing can then tell that the variable
// is read later. Those identities move to the variable's task. The values of a look-up table that
// is exported for a save or a delta alone are read later too.
//
// If that is not the save's task, and neither is one of `stock_tasks`, a loop carries the pieces
// from one to the other. Nodes keep their ids, and the added ones have names that start with '_'.
void StreamSaves(Dataflow& graph, const OpRegistry& ops, const std::set<int>& stock_tasks = {});

}  // namespace shoal
