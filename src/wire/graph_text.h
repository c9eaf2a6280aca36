#pragma once

#include <string>

#include "shoal/graph_def.h"

namespace shoal {

// The graph in protobuf's text format, as a "graph.pbtxt" holds it.
std::string GraphDefAsText(const GraphDef& graph);

}  // namespace shoal
