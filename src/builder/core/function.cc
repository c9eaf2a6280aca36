#include "shoal/function.h"

#include <algorithm>
#include <unordered_set>

#include "builder/core/scopes.h"
#include "builder/flow/function_region.h"
#include "graph/function_body.h"
#include "ops/builtin_ops.h"

namespace shoal {

Function MakeFunction(std::string name, const std::vector<Output>& arguments,
                      const std::vector<Output>& results, const std::vector<Operation>& effects) {
  if (results.empty() && effects.empty())
    builder::Refuse("function '", name, "' has neither a result nor an effect");
  std::vector<Operation> roots = effects;
  for (const Output& result : results) roots.push_back(result.op());
  // These nodes are replaced whole, so whatever lies behind them is of no concern.
  std::unordered_set<Operation> given;
  for (const Output& argument : arguments) {
    roots.push_back(argument.op());
    if (argument.op().num_outputs() == 1) given.insert(argument.op());
  }
  for (const Operation& op : roots) {
    if (op.graph() != roots[0].graph())
      builder::Refuse("'", op.name(), "' must be from the same graph");
  }
  const std::vector<Operation> nodes =
      builder::Ancestors(roots, [&](const Operation& op) { return given.contains(op); });

  FunctionBody body;
  for (const Operation& op : nodes) {
    if (given.contains(op)) {
      body.nodes.push_back(
          {.name = op.name(), .op = "Placeholder", .attrs = {{"dtype", op.output().dtype()}}});
    } else {
      body.nodes.emplace_back(op.ToNodeDef()).attrs.Erase(builder::kColocationAttr);
    }
  }
  const auto position = [&](const Operation& op) {
    return static_cast<int>(std::ranges::lower_bound(nodes, op.id(), {}, &Operation::id) -
                            nodes.begin());
  };
  for (const Output& x : arguments) body.arguments.push_back({position(x.op()), x.index()});
  for (const Output& x : results) body.results.push_back({position(x.op()), x.index()});
  for (const Operation& effect : effects) body.effects.push_back(position(effect));
  return ToFunction(std::move(name), std::move(body), BuiltinOps()).ValueOrThrow();
}

}  // namespace shoal
