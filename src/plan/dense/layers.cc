#include "plan/dense/layers.h"

#include <algorithm>

#include "kernel/composite_kernel.h"
#include "kernel/fused_node.h"

namespace shoal {
namespace {

bool IsProduct(const GraphEditor& graph, int id) {
  return graph.Is(id, "MatMul") || graph.Is(id, "_Layer");
}

bool IsOnTheWay(const GraphEditor& graph, int id, int task) {
  const Node& node = graph[id];
  if (node.task != task || graph.IsTarget(id)) return false;
  if (graph.Is(id, "Reshape")) return node.control_inputs.empty() && graph.CanMerge(id, task);
  const auto joins_products = [&](int gate) {
    return graph[gate].role() == OpRole::kNoOp &&
           std::ranges::all_of(graph[gate].control_inputs,
                               [&](int awaited) { return IsProduct(graph, awaited); });
  };
  return graph.Is(id, "Identity") && std::ranges::all_of(node.control_inputs, joins_products);
}

}  // namespace

std::optional<Layer> LayerAt(const GraphEditor& graph, int id) {
  const Node& node = graph[id];
  if (!IsProduct(graph, id) || !graph.CanMerge(id, node.task)) return {};
  if (graph.Is(id, "MatMul")) {
    if (graph.TypeOf({id, 0}) != DType::kFloat32) return {};
    return Layer{.id = id,
                 .x = node.inputs[0],
                 .weights = node.inputs[1],
                 .flips_x = node.attrs["transpose_a"].AsBool(),
                 .reads_x_again = node.inputs[0] == node.inputs[1],
                 .output = 0};
  }
  const std::vector<UnpackedMember> members = UnpackMembers(node.attrs, graph.ops());
  const auto find = [&](std::string_view op) {
    return std::ranges::find_if(members,
                                [&](const auto& each) { return each.node.op->name == op; });
  };
  const auto has = [&](std::string_view op) { return find(op) != members.end(); };
  if (!has("MatMul")) return {};
  const auto& [product, operands] = *find("MatMul");
  Layer layer = {
      .id = id,
      .weights = node.inputs[operands[1]],
      .flips_x = product.attrs["transpose_a"].AsBool(),
      .reads_x_again = std::ranges::count(node.attrs["operands"].AsInts(), operands[0]) > 1,
      .has_reshape = has("Reshape"),
      .has_gate = has("ReluGrad"),
      .has_sums = has("BiasAddGrad") || has("Sum")};
  if (!has("ConcatV2")) layer.x = node.inputs[operands[0]];
  if (!has("Split") && !has("SplitV") && !has("Slice")) {
    const std::vector<EdgeType>& types = node.types.outputs;
    layer.output = std::ranges::find(types, DType::kFloat32, &EdgeType::dtype) - types.begin();
  }
  return layer;
}

bool IsNarrow(const GraphEditor& graph, const Layer& layer) {
  if (layer.flips_x) return false;
  int source = graph.OutermostOrigin(layer.weights).node;
  if (graph.Is(source, "ReadVariableOp"))
    source = graph.OutermostOrigin(graph[source].inputs[0]).node;
  if (const Tensor* weights = graph.ConstantAt({source, 0}))
    return weights->size() <= kMaxCachedWeights;
  if (!graph.Is(source, "VariableV2") && !graph.Is(source, "VarHandleOp")) return false;
  const PartialShape& shape = graph[source].attrs["shape"].AsShape();
  const auto is_small = [](int64_t size) { return size >= 0 && size <= kMaxCachedWeights; };
  return shape.rank() == 2 && std::ranges::all_of(shape.dims(), is_small) &&
         is_small(shape.dim(0) * shape.dim(1));
}

std::optional<WayFromLayer> FindWayFromLayer(const GraphEditor& graph, int id, int input) {
  constexpr size_t kLongestWay = 8;
  const int task = graph[id].task;
  std::vector<int> nodes;
  Endpoint source = graph[id].inputs[input];
  for (; nodes.size() < kLongestWay && IsOnTheWay(graph, source.node, task);
       source = graph[source.node].inputs[0]) {
    nodes.insert(nodes.begin(), source.node);
  }
  const std::optional<Layer> layer = LayerAt(graph, source.node);
  if (!layer || graph[source.node].task != task || layer->output != source.index) return {};
  return WayFromLayer{*layer, std::move(nodes)};
}

}  // namespace shoal
