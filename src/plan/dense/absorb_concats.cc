#include <algorithm>

#include "plan/conditions.h"
#include "plan/dense/layers.h"
#include "plan/dense/passes.h"

namespace shoal {
namespace {

// Each reader gets its own copy of a view, and those would read a variable at different times.
bool MayBeView(const GraphEditor& graph, int id, int task) {
  return graph.CanMerge(id, task) && !graph.IsTarget(id) && !graph.ReadsRefVariable(id);
}

// Adds, for each consumer of the last of `views`, the nodes to be merged into it. False unless all
// take only its shape, or take it as the left operand of a product and as nothing else.
bool FindReaders(const GraphEditor& graph, const std::vector<int>& views,
                 std::vector<std::vector<int>>& readers) {
  const int task = graph[views[0]].task;
  const Endpoint view = {views.back(), 0};
  for (const auto [id, input] : graph.UsesOf(view.node)) {
    if (input != 0 || !graph.CanMerge(id, task)) return false;
    std::vector<int> members = views;
    members.push_back(id);
    if (graph.Is(id, "Reshape") && views.size() == 1) {
      if (!MayBeView(graph, id, task) || !FindReaders(graph, members, readers)) return false;
      continue;
    }
    if (!graph.Is(id, "Shape")) {
      const std::optional<Layer> layer = LayerAt(graph, id);
      if (!layer || layer->x != view || layer->reads_x_again) return false;
    }
    readers.push_back(std::move(members));
  }
  return true;
}

}  // namespace

void AbsorbConcats(GraphEditor& graph) {
  std::optional<Precedence> precedence;
  for (int id = 0; id < graph.size(); ++id) {
    if (!graph.Is(id, "ConcatV2") || graph.TypeOf({id, 0}) != DType::kFloat32 ||
        !MayBeView(graph, id, graph[id].task) ||
        graph.IntegerAt(graph.OutermostOrigin(graph[id].inputs.back())).value_or(0) == 0) {
      continue;
    }
    std::vector<std::vector<int>> readers;
    if (!FindReaders(graph, {id}, readers)) continue;
    // If the pieces do not fit together, some reader must say so whatever else is held up.
    if (!precedence) precedence.emplace(graph);
    const auto is_prompt = [&](const std::vector<int>& members) {
      return precedence->Implies(id, members.back());
    };
    if (std::ranges::none_of(readers, is_prompt)) continue;
    for (const std::vector<int>& members : readers) {
      const int reader = members.back();
      graph.Merge(reader, graph.Is(reader, "Shape") ? "_ViewShape" : "_Layer", members);
    }
  }
}

}  // namespace shoal
