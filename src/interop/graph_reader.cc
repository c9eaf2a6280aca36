#include "interop/graph_reader.h"

#include "base/errors.h"

namespace shoal::interop {

Result<std::vector<NodeDef>> GraphReader::Read(const wire::GraphDef& graph) {
  SHOAL_ASSIGN_OR_RETURN(GraphDef read, FromMessage(graph));
  return std::move(read.nodes);
}

}  // namespace shoal::interop
