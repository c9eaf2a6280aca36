#include <algorithm>

#include "plan/dense/passes.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

bool IsProductOfFloats(const GraphEditor& graph, int id) {
  return (graph.Is(id, "MatMul") || graph.Is(id, "BatchMatMul") || graph.Is(id, "BatchMatMulV2")) &&
         graph.TypeOf({id, 0}) == DType::kFloat32 && graph.CanMerge(id, graph[id].task);
}

// The order of a Transpose on `task` that may become part of another node; otherwise empty.
std::vector<int64_t> OrderOfTranspose(const GraphEditor& graph, int id, int task) {
  if (!graph.Is(id, "Transpose") || !graph.CanMerge(id, task) || graph.IsTarget(id)) return {};
  const Tensor* order = graph.ConstantAt(graph[id].inputs[1]);
  return order != nullptr && order->size() >= 2 ? Indices(*order) : std::vector<int64_t>();
}

// Each product gets a copy of the Transpose, so that must leave nothing else to transpose for. It
// needs the rows or the columns of its matrices to be contiguous.
bool IsOnlyMultiplied(const GraphEditor& graph, int id) {
  const int task = graph[id].task;
  const std::vector<int64_t> order = OrderOfTranspose(graph, id, task);
  const int64_t last = std::ssize(order) - 1;
  if (order.empty() || (order[last] != last && order[last - 1] != last) ||
      graph.TypeOf({id, 0}) != DType::kFloat32)
    return false;
  const std::vector<GraphEditor::Use>& uses = graph.UsesOf(id);
  // Copies would read a variable at different times.
  if (uses.size() > 1 && graph.IsRefVariable(graph[id].inputs[0])) return false;
  return std::ranges::all_of(uses, [&](GraphEditor::Use use) {
    return use.input != GraphEditor::Use::kControl && graph.CanMerge(use.node, task) &&
           (IsProductOfFloats(graph, use.node) || graph.Is(use.node, "Shape"));
  });
}

// The way from a product to a Transpose that alone takes its values; empty if there is none. The
// identities on it, which wait for other gradients, stay.
std::vector<int> WayToTranspose(const GraphEditor& graph, int product) {
  std::vector<int> way;
  for (int id = product; id == product || graph.Is(id, "Identity"); id = way.back()) {
    const size_t before = way.size();
    for (const auto [user, input] : graph.UsesOf(id)) {
      if (input != GraphEditor::Use::kControl) way.push_back(user);
    }
    if (way.size() != before + 1 || graph.IsTarget(id) || graph[id].task != graph[product].task) {
      return {};
    }
  }
  const Node& transpose = graph[way.back()];
  const std::vector<int64_t> order = OrderOfTranspose(graph, way.back(), graph[product].task);
  if (order.empty() || order.back() < std::ssize(order) - 2) return {};
  // The product is about to wait for all that the Transpose does, which must be nothing.
  const Node& constant = graph[transpose.inputs[1].node];
  const bool waits = !transpose.control_inputs.empty() || constant.role() != OpRole::kConst ||
                     !constant.control_inputs.empty();
  return waits ? std::vector<int>() : way;
}

}  // namespace

void AbsorbTransposes(GraphEditor& graph) {
  std::vector<bool> is_absorbed(graph.size());
  for (int id = 0; id < graph.size(); ++id) is_absorbed[id] = IsOnlyMultiplied(graph, id);
  for (int id = 0; id < graph.size(); ++id) {
    const bool is_product = IsProductOfFloats(graph, id);
    if (!is_product && !graph.Is(id, "Shape")) continue;
    std::vector<int> members;
    for (const Endpoint input : graph[id].inputs) {
      if (is_absorbed[input.node] && members != std::vector{input.node}) {
        members.push_back(input.node);
      }
    }
    members.push_back(id);
    std::vector<int> way = is_product ? WayToTranspose(graph, id) : std::vector<int>();
    if (!way.empty() && is_absorbed[way.back()]) way.clear();
    members.insert(members.end(), way.begin(), way.end());
    if (members.size() == 1) continue;
    graph.Merge(id, is_product ? "_TransposedProduct" : "_ViewShape", members);
    if (!way.empty()) graph.Bypass(way.back());
  }
}

}  // namespace shoal
