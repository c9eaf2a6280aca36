#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "kernel/fused_node.h"
#include "plan/conditions.h"
#include "plan/dense/layers.h"
#include "plan/dense/passes.h"

namespace shoal {
namespace {

constexpr int kMinWorkers = 3;
constexpr int kMaxRowBlockMembers = 512;

class RowBlockFinder {
 public:
  explicit RowBlockFinder(GraphEditor& graph)
      : graph_(graph),
        order_(graph.Order()),
        conditions_(ConditionsOf(graph, order_)),
        crossings_(CrossingsOf(graph, order_)),
        kinds_(graph.size()),
        stages_(graph.size()),
        leaders_(graph.size()),
        sizes_(graph.size(), 1) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
  }

  void Run() {
    for (const int id : order_) Place(id);
    std::map<int, std::vector<int>> groups;
    for (const int id : order_) {
      if (kinds_[id] != Kind::kOutside) groups[LeaderOf(id)].push_back(id);
    }
    for (const auto& [leader, members] : groups) {
      const auto works = [&](int id) { return kinds_[id] == Kind::kWorker; };
      if (std::ranges::count_if(members, works) >= kMinWorkers)
        graph_.MergeAll("_RowBlocks", members);
    }
  }

 private:
  enum class Kind : uint8_t {
    kOutside,
    // It goes over its floats.
    kWorker,
    // These only join a group that would otherwise be cut in two by them.
    kShapeArithmetic,
    kPassage,
  };

  template <typename Visit>
  void ForEachSource(int id, const Visit& visit) const {
    for (const Endpoint input : graph_[id].inputs) visit(input.node);
    for (const int input : graph_[id].control_inputs) visit(input);
  }

  bool CanJoin(int id, int source) const {
    return kinds_[source] != Kind::kOutside && graph_[source].task == graph_[id].task &&
           conditions_[source] == conditions_[id] && crossings_[source] == crossings_[id];
  }

  bool IsOfShapes(Endpoint output) const {
    const Node& node = graph_[output.node];
    return node.role() == OpRole::kConst || node.op->reads_only_shapes ||
           kinds_[output.node] == Kind::kShapeArithmetic;
  }

  // A member has no step to call on, and is no composite itself, so only known ops will do.
  bool IsArithmetic(const Node& node) const {
    static const auto& ops = *new std::set<std::string_view>{"BroadcastGradientArgs",
                                                             "ConcatOffset",
                                                             "DynamicStitch",
                                                             "InvertPermutation",
                                                             "ListDiff",
                                                             "Prod",
                                                             "Range",
                                                             "Slice",
                                                             "StridedSlice"};
    return ops.contains(node.op->name) || rule_(node.op->name, node.attrs) != FusedRole::kNone;
  }

  // Other products are better left to run side by side, and to send their results at once. The
  // gradient of a layer's weights shares an operand with that of its input.
  bool IsOfNarrowLayer(int id) const {
    const std::optional<Layer> layer = LayerAt(graph_, id);
    if (!layer || !layer->flips_x) return layer && IsNarrow(graph_, *layer);
    const Endpoint gradient = layer->weights;
    return graph_[gradient.node].role() != OpRole::kConst &&
           std::ranges::any_of(graph_.UsesOf(gradient.node), [&](GraphEditor::Use use) {
             const std::optional<Layer> other = LayerAt(graph_, use.node);
             return other && other->x == gradient && IsNarrow(graph_, *other);
           });
  }

  Kind KindOf(int id) const {
    const Node& node = graph_[id];
    bool follows = false;
    ForEachSource(id, [&](int source) { follows |= CanJoin(id, source); });
    if (graph_.IsTarget(id)) return Kind::kOutside;
    if (node.role() == OpRole::kNoOp) return follows ? Kind::kPassage : Kind::kOutside;
    if (graph_.Is(id, "Identity")) {
      return CanJoin(id, node.inputs[0].node) ? Kind::kPassage : Kind::kOutside;
    }
    if (!graph_.CanMerge(id, node.task) || node.types.outputs.empty()) return Kind::kOutside;
    // Reading a table whole would make its next update copy it.
    if (!node.inputs.empty() && graph_.IsRefVariable(node.inputs[0])) return Kind::kOutside;
    if (graph_.Is(id, "MatMul") || graph_.Is(id, "_Layer")) {
      return IsOfNarrowLayer(id) ? Kind::kWorker : Kind::kOutside;
    }
    const DType dtype = node.types.outputs[0].dtype;
    if (kIndexTypes.Has(dtype)) {
      const auto is_of_shapes = [&](Endpoint input) { return IsOfShapes(input); };
      return follows && (node.op->reads_only_shapes ||
                         (IsArithmetic(node) && std::ranges::all_of(node.inputs, is_of_shapes)))
                 ? Kind::kShapeArithmetic
                 : Kind::kOutside;
    }
    const auto is_float = [](EdgeType type) { return IsFloating(type.dtype); };
    if ((!IsFloating(dtype) && std::ranges::none_of(node.types.inputs, is_float)) ||
        rule_(node.op->name, node.attrs) == FusedRole::kNone) {
      return Kind::kOutside;
    }
    const bool only_reshapes =
        graph_.Is(id, "Reshape") || graph_.Is(id, "ExpandDims") || graph_.Is(id, "Squeeze");
    return !only_reshapes ? Kind::kWorker : follows ? Kind::kPassage : Kind::kOutside;
  }

  // A path that leaves a group comes back only at a later stage, so merging makes no cycle.
  void Place(int id) {
    kinds_[id] = KindOf(id);
    const bool is_inside = kinds_[id] != Kind::kOutside;
    ForEachSource(id, [&](int source) {
      const int steps = is_inside && !CanJoin(id, source) ? 1 : 0;
      stages_[id] = std::max(stages_[id], stages_[source] + steps);
    });
    std::set<int> joined;
    ForEachSource(id, [&](int source) {
      if (is_inside && CanJoin(id, source) && stages_[source] == stages_[id])
        joined.insert(LeaderOf(source));
    });
    int size = 1;
    for (const int leader : joined) size += sizes_[leader];
    if (size > kMaxRowBlockMembers) {
      ++stages_[id];
      return;
    }
    for (const int leader : joined) leaders_[leader] = id;
    sizes_[id] = size;
  }

  int LeaderOf(int id) {
    while (leaders_[id] != id) id = leaders_[id] = leaders_[leaders_[id]];
    return id;
  }

  GraphEditor& graph_;
  const MemberRule rule_ = graph_.ops().Find("_RowBlocks")->member_rule;
  const std::vector<int> order_;
  // These are by node.
  const std::vector<int> conditions_;
  const std::vector<int> crossings_;
  std::vector<Kind> kinds_;
  std::vector<int> stages_;
  std::vector<int> leaders_;
  // For a leader, the members of its group.
  std::vector<int> sizes_;
};

}  // namespace

void GroupIntoRowBlocks(GraphEditor& graph) { RowBlockFinder(graph).Run(); }

}  // namespace shoal
