#pragma once

#include "builder/flow/function_region.h"

namespace shoal::builder {

// Chains the nodes of `function` that have effects, in the order in which they were built, through
// its branches and loops. If one of them changes a resource, the nodes that read resources join the
// chain. Gives a node that runs after them all, or null if there are none. No node of the function
// is older than `first_id`.
Operation OrderEffects(const Graph& graph, FunctionRegion& function, int first_id);

}  // namespace shoal::builder
