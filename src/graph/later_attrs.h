#pragma once

#include "graph/op_schema.h"
#include "shoal/graph_def.h"

namespace shoal {

// Drops the attrs that TensorFlow added after 1.14, wherever that changes no result. Releases 1.14
// and 1.15 refuse a node with an attr that they do not know, and later ones supply the defaults.
void DropLaterAttrs(NodeDef& node, const OpCatalog& ops);

}  // namespace shoal
