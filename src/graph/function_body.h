#pragma once

#include <string>
#include <vector>

#include "graph/dataflow.h"

namespace shoal {

// Functions may hold functions this deep, which bounds the recursion of all that walks them.
inline constexpr int kMaxFunctionDepth = 32;

// A function as an ordinary graph, whose arguments are fed and whose results are fetched. A node's
// id is its position.
struct FunctionBody {
  std::vector<NodeDef> nodes;
  std::vector<Endpoint> arguments;
  std::vector<Endpoint> results;
  std::vector<int> effects;
};

// Each argument becomes a placeholder. The nodes lose their devices, since a function runs on its
// caller's task. Both fail with kInvalidArgument, naming the function, if it is malformed.
Result<FunctionBody> BodyOf(const FunctionDef& function, const OpCatalog& ops);
// Keeps only the nodes that the results and effects need.
Result<Function> ToFunction(std::string name, FunctionBody body, const OpCatalog& ops);

}  // namespace shoal
