#pragma once

#include "plan/graph_editor.h"

namespace shoal {

// Removes the identities that only pass on a node's output and wait for nothing but that node, such
// as an optimizer puts behind a gradient with several outputs. Later passes then see its consumers.
void BypassIdentities(GraphEditor& graph);

}  // namespace shoal
