#include "extras/remote/lower.h"

#include "extras/remote/draft.h"
#include "shoal/ops.h"

namespace shoal::remote {

Output SpellOut(const Output& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  // The planner fuses a fill with the elementwise nodes around it.
  return x.shape().rank() == 0 ? ops::Fill(Indices(shape.dims()), x)
                               : ops::BroadcastTo(x, Indices(shape.dims()));
}

Outputs Inline(const Computation& callee, const Graph& graph, const Outputs& arguments) {
  const detail::Body& body = callee.body();
  Outputs arrays(body.arrays.size());
  auto argument = arguments.begin();
  for (const auto& [position, parameter] : body.parameters) {
    for (const int array : parameter.arrays) arrays[array] = *argument++;
  }
  for (const detail::Statement& statement : body.statements) {
    Outputs inputs;
    inputs.reserve(statement.inputs.size());
    for (const int array : statement.inputs) {
      inputs.push_back(statement.is_elementwise
                           ? arrays[array]
                           : SpellOut(arrays[array], body.arrays[array].shape()));
    }
    const Outputs outputs = statement.lower(graph, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) arrays[statement.outputs[i]] = outputs[i];
  }
  Outputs results;
  results.reserve(body.result->arrays.size());
  for (const int array : body.result->arrays) results.push_back(arrays[array]);
  return results;
}

Outputs InlineInFull(const Computation& callee, const Graph& graph, const Outputs& arguments) {
  const detail::Body& body = callee.body();
  Outputs results = Inline(callee, graph, arguments);
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = SpellOut(results[i], body.arrays[body.result->arrays[i]].shape());
  return results;
}

Source Lower(const Computation& computation) {
  const detail::Body& body = computation.body();
  const Graph graph;
  Source source = {.name = body.name};
  Outputs arguments;
  for (const auto& [position, parameter] : body.parameters) {
    for (const int array : parameter.arrays) {
      const Type& type = body.arrays[array];
      arguments.push_back(ops::Placeholder(graph, type.dtype(), type.shape(), "parameter"));
      source.parameters.push_back({arguments.back().op().id(), 0});
    }
  }
  for (const Output& result : InlineInFull(computation, graph, arguments))
    source.results.push_back({result.op().id(), result.index()});
  source.graph = graph.ToGraphDef();
  return source;
}

}  // namespace shoal::remote
