#pragma once

#include <cstddef>
#include <vector>

#include "shoal/graph.h"

// How a session follows a graph that is still growing. A node's position is its id.
namespace shoal {

// How many nodes, from the first, are complete. It stops short of any loop or gradient that is
// still being built. Takes no lock.
size_t FinishedNodeCount(const Graph& graph);
// Returns once FinishedNodeCount covers `op`, which another thread's unfinished loop may delay.
// Fails with kFailedPrecondition if the calling thread's own does.
Status AwaitFinished(const Operation& op);
std::vector<NodeDef> ExportNodes(const Graph& graph, size_t begin, size_t end);

// These fail with kInvalidArgument, and say why.
Status CheckFeedable(const Output& output);
Status CheckFetchable(const Operation& op);

}  // namespace shoal
