#pragma once

#include <set>

#include "graph/dataflow.h"
#include "kernel/op_registry.h"

namespace shoal {

// Replaces groups of elementwise nodes and fills on one task, which may end in adding to or
// subtracting from a variable, by single nodes that give the same bits. Every use of a value must
// be an edge of `graph`, fetches included. Nodes are renumbered.
//
// Only a group's last node is seen from outside, so whatever follows any member follows them all,
// and the group is dead just when that node would be. Members merely run later than they might
// have, which keeps each read of a variable between the updates that it is ordered with.
//
// The nodes of `spared_tasks` are left as they are.
void FuseElementwise(Dataflow& graph, const OpRegistry& ops,
                     const std::set<int>& spared_tasks = {});

}  // namespace shoal
