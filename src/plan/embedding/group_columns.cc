#include <algorithm>
#include <map>
#include <set>

#include "kernel/fused_node.h"
#include "plan/conditions.h"
#include "plan/embedding/passes.h"

namespace shoal {
namespace {

constexpr size_t kMinColumnMembers = 3;
// Where a node has more outputs or uses than this, many columns part, and may run side by side.
constexpr size_t kMaxColumnOutputs = 4;
constexpr size_t kMaxColumnUses = 12;
constexpr size_t kMaxGradientMembers = 16;

bool IsFloat(EdgeType type) { return IsFloating(type.dtype); }

bool Pools(const Node& node) {
  return node.op->name.starts_with("SparseSegment") &&
         node.op->name.find("Grad") == std::string::npos;
}

// What a safe look-up does to its pooled rows, and to their gradient: it blanks the empty bags, and
// restores the shape.
bool IsAroundPooling(const Node& node) {
  const std::string& op = node.op->name;
  return op == "Reshape" || op == "Select" || op == "SelectV2" || op == "Tile" || op == "ZerosLike";
}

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
    const auto is_variable = [&](Endpoint input) { return graph_.IsRefVariable(input); };
    return graph_.CanMerge(id, node.task) && !graph_.IsTarget(id) && node.control_inputs.empty() &&
           node.types.outputs.size() <= kMaxColumnOutputs &&
           std::ranges::none_of(node.inputs, is_variable) &&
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

// The nodes that only lead to `last`, in their order, as far back as they look like those of a safe
// look-up's gradient. Nothing else waits for them, so merging makes no cycle.
std::vector<int> NodesLeadingTo(const GraphEditor& graph, int last, std::span<const int> depths) {
  const int task = graph[last].task;
  const auto is_variable = [&](Endpoint input) { return graph.IsRefVariable(input); };
  const auto fits = [&](int id) {
    const Node& node = graph[id];
    const bool only_orders = node.role() == OpRole::kNoOp || graph.Is(id, "Identity");
    return node.task == task && !graph.IsTarget(id) &&
           std::ranges::none_of(node.inputs, is_variable) &&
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

void GroupColumns(GraphEditor& graph) { ColumnFinder(graph, Part::kIds).Run(); }

void GroupPoolings(GraphEditor& graph) { ColumnFinder(graph, Part::kRows).Run(); }

void GroupPoolingGradients(GraphEditor& graph) {
  const std::vector<int> depths = DepthsOf(graph, graph.Order());
  std::vector<std::vector<int>> groups;
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const auto is_variable = [&](Endpoint input) { return graph.IsRefVariable(input); };
    if (node.op->name.starts_with("SparseSegment") && !Pools(node) && !graph.IsTarget(id) &&
        graph.CanMerge(id, node.task) && std::ranges::none_of(node.inputs, is_variable)) {
      groups.push_back(NodesLeadingTo(graph, id, depths));
    }
  }
  for (const std::vector<int>& members : groups) {
    if (members.size() >= kMinColumnMembers) graph.MergeAll("_Column", members);
  }
}

}  // namespace shoal
