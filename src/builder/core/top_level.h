#pragma once

#include "shoal/graph.h"

namespace shoal::builder {

// Whether this thread's new nodes are outside every branch, loop and function, and get no control
// dependency. Only such a node can stand in for an equal one wherever that is asked for.
bool IsAtTopLevel(const Graph& graph);

}  // namespace shoal::builder
