#include <algorithm>

#include "plan/conditions.h"
#include "plan/dense/layers.h"
#include "plan/dense/passes.h"

namespace shoal {
namespace {

// The gradient of a bias that was added by broadcasting is a Sum.
bool SumsRows(const GraphEditor& graph, int id) {
  return (graph.Is(id, "BiasAddGrad") && graph[id].attrs["data_format"].AsString() == "NHWC") ||
         (graph.Is(id, "Sum") && graph.IntegerAt(graph.OutermostOrigin(graph[id].inputs[1])) == 0);
}

}  // namespace

void SumBiasGradients(GraphEditor& graph) {
  std::optional<Precedence> precedence;
  for (int id = 0; id < graph.size(); ++id) {
    if (!SumsRows(graph, id) || !graph.CanMerge(id, graph[id].task) || graph.IsTarget(id) ||
        !graph[id].control_inputs.empty()) {
      continue;
    }
    std::optional<WayFromLayer> way = FindWayFromLayer(graph, id, 0);
    if (!way) continue;
    const Layer& layer = way->layer;
    const auto reshapes = [&](int node) { return graph.Is(node, "Reshape"); };
    // A narrow layer's is summed in its blocks of rows.
    if (layer.flips_x || layer.has_sums || layer.has_reshape || IsNarrow(graph, layer) ||
        std::ranges::any_of(way->nodes, reshapes)) {
      continue;
    }
    if (graph.Is(id, "Sum")) {
      if (!precedence) precedence.emplace(graph);
      if (!precedence->IsEarly(graph[id].inputs[1], layer.id)) continue;
    }
    way->nodes.push_back(id);
    graph.Hoist(layer.id, "_Layer", way->nodes, {&id, 1});
  }
}

}  // namespace shoal
