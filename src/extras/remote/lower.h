#pragma once

#include "extras/remote/body.h"
#include "extras/remote/protocol.h"

// From a computation to the nodes of an ordinary graph.
namespace shoal::remote {

// Adds the nodes of `callee` under the graph's current scopes, and gives the arrays of its result.
// Arguments and results may have any shape that broadcasts to their own. A scalar function may be
// given whole arrays.
Outputs Inline(const Computation& callee, const Graph& graph, const Outputs& arguments);
// The same, with results of exactly their shapes.
Outputs InlineInFull(const Computation& callee, const Graph& graph, const Outputs& arguments);

// `x`, broadcast to `shape` if it does not have that.
Output SpellOut(const Output& x, const Shape& shape);

Source Lower(const Computation& computation);

}  // namespace shoal::remote
