#include <algorithm>
#include <set>

#include "plan/conditions.h"
#include "plan/embedding/column_nodes.h"
#include "plan/embedding/passes.h"

namespace shoal {
namespace {

constexpr size_t kMaxGradientMembers = 16;

// The nodes that only lead to `last`, in their order, as far back as they look like those of a safe
// look-up's gradient. Nothing else waits for them, so merging makes no cycle.
std::vector<int> NodesLeadingTo(const GraphEditor& graph, int last, std::span<const int> depths) {
  const int task = graph[last].task;
  const auto fits = [&](int id) {
    const Node& node = graph[id];
    const bool only_orders = node.role() == OpRole::kNoOp ||
                             (graph.Is(id, "Identity") && IsPlain(graph.TypeOf({id, 0})));
    return node.task == task && !graph.IsTarget(id) && !graph.ReadsRefVariable(id) &&
           (only_orders || (IsAroundPooling(node) && graph.CanMerge(id, task)));
  };
  std::vector<int> members;
  const auto is_inside = [&](GraphEditor::Use use) {
    return std::ranges::count(members, use.node) != 0;
  };
  // The deepest comes first, so a node's users have been judged by its turn.
  for (std::set<std::pair<int, int>> next = {{-depths[last], last}}; !next.empty();) {
    const int id = next.extract(next.begin()).value().second;
    if (id != last && !(fits(id) && std::ranges::all_of(graph.UsesOf(id), is_inside))) continue;
    members.insert(members.begin(), id);
    if (members.size() == kMaxGradientMembers) break;
    for (const Endpoint input : graph[id].inputs) next.emplace(-depths[input.node], input.node);
    for (const int input : graph[id].control_inputs) next.emplace(-depths[input], input);
  }
  return members;
}

}  // namespace

void GroupPoolingGradients(GraphEditor& graph) {
  if (std::ranges::none_of(graph.nodes(), IsPoolingGradient)) return;
  const std::vector<int> depths = DepthsOf(graph, graph.Order());
  std::vector<std::vector<int>> groups;
  for (int id = 0; id < graph.size(); ++id) {
    if (IsPoolingGradient(graph[id]) && !graph.IsTarget(id) && graph.CanMerge(id, graph[id].task) &&
        !graph.ReadsRefVariable(id)) {
      groups.push_back(NodesLeadingTo(graph, id, depths));
    }
  }
  for (const std::vector<int>& members : groups) {
    if (members.size() >= kMinColumnMembers) graph.MergeAll("_Column", members);
  }
}

}  // namespace shoal
