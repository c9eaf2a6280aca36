#include <algorithm>
#include <climits>

#include "plan/conditions.h"
#include "plan/dense/passes.h"

namespace shoal {
namespace {

bool IsFloatProduct(const GraphEditor& graph, int id) {
  return (graph.Is(id, "MatMul") || graph.Is(id, "Conv2D")) &&
         graph.TypeOf({id, 0}) == DType::kFloat32 && graph.CanMerge(id, graph[id].task);
}

// Any other addition is more likely part of an elementwise chain.
bool AddsBias(const GraphEditor& graph, int id) {
  if (graph.Is(id, "BiasAdd")) return graph[id].attrs["data_format"].AsString() == "NHWC";
  if (!graph.Is(id, "Add") && !graph.Is(id, "AddV2")) return false;
  const Endpoint term = graph.OutermostOrigin(graph[id].inputs[1]);
  return graph.IsRefVariable(term) || graph.Is(term.node, "ReadVariableOp");
}

class LayerFuser {
 public:
  explicit LayerFuser(GraphEditor& graph) : graph_(graph) {
    const std::vector<int> order = graph.Order();
    conditions_ = ConditionsOf(graph, order);
    depths_ = DepthsOf(graph, order);
  }

  void Fuse(int product) {
    std::vector<int> members = {product};
    std::vector<int> shapes;
    const auto extend = [&](const auto& fits) {
      std::vector<int> more_shapes = shapes;
      const std::optional<int> next = NextOf(members.back(), more_shapes);
      const auto can_wait = [&](int shape) { return CanWaitFor(shape, *next, members.back()); };
      if (!next || !fits(*next) || !std::ranges::all_of(more_shapes, can_wait)) return false;
      members.push_back(*next);
      shapes = std::move(more_shapes);
      return true;
    };
    // A layer on more than two axes multiplies them as one.
    extend([&](int id) { return graph_.Is(id, "Reshape"); });
    const bool has_bias = extend([&](int id) { return AddsBias(graph_, id); });
    if (!extend([&](int id) { return graph_.Is(id, "Relu"); }) && !has_bias) return;
    if (shapes.empty()) return graph_.Merge(members.back(), "_Layer", members);
    members.insert(members.end(), shapes.begin(), shapes.end());
    graph_.MergeAll("_Layer", members);
    // The new node is not known to be shallow.
    depths_.push_back(INT_MAX);
    conditions_.push_back(conditions_[product]);
  }

 private:
  // The one consumer of the node's values. Where the size of a batch is not known, gradients also
  // take their Shape; those nodes are added to `shapes`.
  std::optional<int> NextOf(int id, std::vector<int>& shapes) const {
    if (graph_.IsTarget(id)) return std::nullopt;
    std::optional<int> next;
    for (const auto [user, input] : graph_.UsesOf(id)) {
      if (input != 0 || !graph_.CanMerge(user, graph_[id].task)) return std::nullopt;
      if (graph_.Is(user, "Shape")) {
        shapes.push_back(user);
      } else if (std::exchange(next, user)) {
        return std::nullopt;
      }
    }
    return next;
  }

  // Whether `shape` can be merged with `next`, which follows `last`. A node can depend only on
  // shallower ones, so this makes no cycle.
  bool CanWaitFor(int shape, int next, int last) const {
    const auto is_early = [&](Endpoint input) {
      return input.node == last || depths_[input.node] < depths_[shape];
    };
    return conditions_[shape] == conditions_[next] && !graph_.IsTarget(shape) &&
           !graph_.IsTarget(next) && graph_[shape].control_inputs.empty() &&
           graph_[next].control_inputs.empty() &&
           std::ranges::all_of(graph_[next].inputs, is_early);
  }

  GraphEditor& graph_;
  // These are by node.
  std::vector<int> depths_;
  std::vector<int> conditions_;
};

// Whether node `id` cannot run, or be live, without `source`, as far as a short search shows.
bool Needs(const GraphEditor& graph, int id, Endpoint source, int depth = 2) {
  const Node& node = graph[id];
  if (node.role() == OpRole::kMerge || node.role() == OpRole::kControlTrigger) return false;
  const auto needs = [&](int other) { return depth > 0 && Needs(graph, other, source, depth - 1); };
  return std::ranges::find(node.inputs, source) != node.inputs.end() ||
         std::ranges::any_of(node.control_inputs, needs);
}

// Identities that wait for the gradient of the weights lie between the product and the ReluGrad,
// and stay. The product is made to wait for the activations, which must hold up nothing new.
void FuseGradient(GraphEditor& graph, int gradient) {
  if (!graph.CanMerge(gradient, graph[gradient].task) || graph.IsTarget(gradient) ||
      !graph[gradient].control_inputs.empty()) {
    return;
  }
  const Endpoint activations = graph[gradient].inputs[1];
  if (graph.IsRefVariable(activations)) return;
  for (std::vector<int> members = {gradient};;) {
    const int id = graph[members[0]].inputs[0].node;
    const bool is_product = graph.Is(id, "MatMul") && IsFloatProduct(graph, id);
    if ((!is_product && !graph.Is(id, "Identity")) || graph.IsTarget(id) ||
        graph[id].task != graph[gradient].task) {
      return;
    }
    for (const auto [user, input] : graph.UsesOf(id)) {
      const bool is_harmless = input == GraphEditor::Use::kControl
                                   ? Needs(graph, user, activations)
                                   : user == members[0] && input == 0;
      if (!is_harmless) return;
    }
    members.insert(members.begin(), id);
    if (is_product) {
      graph.Merge(id, "_Layer", members);
      return graph.Bypass(gradient);
    }
  }
}

}  // namespace

void FuseIntoProducts(GraphEditor& graph) {
  // The gradients go first, while the products that they look at are still plain.
  for (int id = 0; id < graph.size(); ++id) {
    if (graph.Is(id, "ReluGrad")) FuseGradient(graph, id);
  }
  LayerFuser layers(graph);
  for (int id = 0; id < graph.size(); ++id) {
    if (IsFloatProduct(graph, id)) layers.Fuse(id);
  }
}

}  // namespace shoal
