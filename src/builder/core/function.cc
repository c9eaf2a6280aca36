#include "shoal/function.h"

#include "builder/core/state.h"
#include "graph/function_body.h"
#include "ops/builtin_ops.h"

namespace shoal {

Function MakeFunction(std::string name, const std::vector<Output>& arguments,
                      const std::vector<Output>& results, const std::vector<Operation>& effects) {
  if (results.empty() && effects.empty())
    builder::Refuse("function '", name, "' has neither a result nor an effect");
  const Graph graph = results.empty() ? effects[0].graph() : results[0].graph();
  const auto id_of = [&](const Operation& op) {
    if (op.graph() != graph) builder::Refuse("'", op.name(), "' must be from the same graph");
    return op.id();
  };
  FunctionBody body;
  for (const Output& tensor : arguments)
    body.arguments.push_back({id_of(tensor.op()), tensor.index()});
  for (const Output& tensor : results) body.results.push_back({id_of(tensor.op()), tensor.index()});
  for (const Operation& effect : effects) body.effects.push_back(id_of(effect));
  body.nodes = graph.ToGraphDef().nodes;
  return ToFunction(std::move(name), std::move(body), BuiltinOps()).ValueOrThrow();
}

}  // namespace shoal
