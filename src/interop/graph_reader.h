#pragma once

#include <vector>

#include "wire/messages.h"

namespace shoal::interop {

// Turns the graphs that stock sends into plain nodes. There is one for each client's session and
// for each registered partition. Not thread-safe.
class GraphReader {
 public:
  // For a session, each call brings the nodes that are new.
  Result<std::vector<NodeDef>> Read(const wire::GraphDef& graph);
};

}  // namespace shoal::interop
