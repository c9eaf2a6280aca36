#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "graph/op_schema.h"
#include "shoal/graph_def.h"

// Turns the graphs that TensorFlow writes into nodes that Shoal runs, and that TensorFlow runs too.
// Function calls are inlined, If, Case and While become Switch and Merge, and the optimiser's fused
// ops are taken apart. A malformed graph fails with an error that names the node at fault.

namespace shoal {

namespace wire {
class GraphDef;
}

class FunctionLibrary;

// For a client's graph, which may come in several parts.
class GraphLowering {
 public:
  explicit GraphLowering(const OpCatalog& ops);
  ~GraphLowering();

  // For each of `graph`'s nodes in order, gives one of its name, perhaps a stand-in (see
  // graph/stand_ins.h), and then those added for it. Later parts may call this one's functions.
  Result<std::vector<NodeDef>> Lower(const wire::GraphDef& graph);

 private:
  const OpCatalog& ops_;
  std::unique_ptr<FunctionLibrary> library_;
};

// For one task's part of a step, all of which must run: the result has no stand-ins. _Send, _Recv,
// _HostSend and _HostRecv are left as they are.
Result<std::vector<NodeDef>> LowerPartition(const wire::GraphDef& graph, const OpCatalog& ops,
                                            std::string_view task);

// For Graph::Import, from the bytes of a GraphDef. The added nodes come after all of the graph's
// own. Fails, listing them, if Shoal lacks any ops.
Result<GraphDef> LowerForImport(std::string_view bytes, const OpCatalog& ops);

}  // namespace shoal
