#pragma once

#include <string>
#include <vector>

#include "shoal/graph.h"

namespace shoal {

// Copies the nodes that `results` and `effects` need, as far back as `arguments`, into a function
// for the attr of an op such as MapDefun. They must be of one graph, which is best a graph of their
// own. A function sees nothing of its caller's graph, so a value or a resource that it captures is
// one more argument. Throws Error(kInvalidArgument), as for a placeholder that is no argument.
Function MakeFunction(std::string name, const std::vector<Output>& arguments,
                      const std::vector<Output>& results,
                      const std::vector<Operation>& effects = {});

}  // namespace shoal
