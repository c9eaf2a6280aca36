#include <algorithm>
#include <map>

#include "kernel/fused_node.h"
#include "plan/conditions.h"
#include "plan/embedding/column_nodes.h"
#include "plan/embedding/passes.h"

namespace shoal {
namespace {

// Where a node has more outputs or uses than this, many columns part, and may run side by side.
constexpr size_t kMaxColumnOutputs = 4;
constexpr size_t kMaxColumnUses = 12;

bool IsFloat(EdgeType type) { return IsFloating(type.dtype); }

// A column has a part that ends in its ids, and one that starts with its rows.
enum class Part : uint8_t { kIds, kRows };

class ColumnFinder {
 public:
  ColumnFinder(GraphEditor& graph, Part part)
      : graph_(graph),
        part_(part),
        order_(graph.Order()),
        conditions_(ConditionsOf(graph, order_)),
        depths_(DepthsOf(graph, order_)),
        crossings_(CrossingsOf(graph, order_)),
        heads_(graph.size(), kNoHead) {}

  void Run() {
    std::map<int, std::vector<int>> columns;
    for (const int id : order_) {
      if (!IsMember(id)) continue;
      heads_[id] = HeadOf(id);
      if (heads_[id] != kNoHead) columns[heads_[id]].push_back(id);
    }
    for (const auto& [head, members] : columns) {
      if (members.size() >= kMinColumnMembers) graph_.MergeAll("_Column", members);
    }
  }

 private:
  static constexpr int kNoHead = -1;

  bool IsMember(int id) const {
    const Node& node = graph_[id];
    const bool makes_ids = std::ranges::none_of(node.types.outputs, IsFloat) &&
                           rule_(node.op->name, node.attrs) != FusedRole::kNone;
    return graph_.CanMerge(id, node.task) && !graph_.IsTarget(id) && node.control_inputs.empty() &&
           node.types.outputs.size() <= kMaxColumnOutputs && !graph_.ReadsRefVariable(id) &&
           (makes_ids || (part_ == Part::kRows && (Pools(node) || IsAroundPooling(node))));
  }

  // The first node of the column that `id` joins, or starts. All that a column takes from outside
  // is shallower than its head, so merging makes no cycle.
  int HeadOf(int id) const {
    const Node& node = graph_[id];
    if (Pools(node)) return id;
    for (const Endpoint source : node.inputs) {
      const int head = heads_[source.node];
      const auto is_at_hand = [&](Endpoint input) {
        return heads_[input.node] == head || depths_[input.node] < depths_[head];
      };
      if (head != kNoHead && graph_[head].task == node.task &&
          conditions_[head] == conditions_[id] && crossings_[head] == crossings_[id] &&
          graph_.UsesOf(source.node).size() <= kMaxColumnUses &&
          std::ranges::all_of(node.inputs, is_at_hand)) {
        return head;
      }
    }
    // The shape of a large tensor is taken without holding its elements.
    return part_ == Part::kRows || node.op->reads_only_shapes ? kNoHead : id;
  }

  GraphEditor& graph_;
  const Part part_;
  const MemberRule rule_ = graph_.ops().Find("_Column")->member_rule;
  const std::vector<int> order_;
  // These are by node.
  const std::vector<int> conditions_;
  const std::vector<int> depths_;
  const std::vector<int> crossings_;
  std::vector<int> heads_;
};

}  // namespace

void GroupColumns(GraphEditor& graph) { ColumnFinder(graph, Part::kIds).Run(); }

void GroupPoolings(GraphEditor& graph) {
  if (std::ranges::any_of(graph.nodes(), Pools)) ColumnFinder(graph, Part::kRows).Run();
}

}  // namespace shoal
