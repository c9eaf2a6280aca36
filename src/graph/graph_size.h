#pragma once

#include <cstddef>

#include "graph/dataflow.h"

namespace shoal {

// Both ends of a session check it, so that neither spends memory on a graph that will be refused.
Status CheckGraphSize(size_t num_nodes);

// About how much memory these take, without their tensors, which count by themselves.
size_t HeldBytes(const NodeDef& node);
size_t HeldBytes(const Dataflow& graph);

}  // namespace shoal
