#include "plan/bypass_identities.h"

#include <algorithm>

namespace shoal {

void BypassIdentities(GraphEditor& graph) {
  for (int id = 0; id < graph.size(); ++id) {
    if (!graph.Is(id, "Identity") || graph.IsTarget(id) || graph.IsSpared(graph[id].task)) continue;
    const Endpoint source = graph[id].inputs[0];
    const auto only_follows_source = [&](int gate) {
      const std::vector<int>& awaited = graph[gate].control_inputs;
      return graph[gate].role() == OpRole::kNoOp && awaited.size() == 1 &&
             awaited[0] == source.node;
    };
    if (graph[source.node].role() == OpRole::kOrdinary && !graph.IsRefVariable(source) &&
        graph[source.node].task == graph[id].task &&
        std::ranges::all_of(graph[id].control_inputs, only_follows_source)) {
      graph.Bypass(id);
    }
  }
}

}  // namespace shoal
