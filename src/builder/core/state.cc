#include "builder/core/state.h"

#include <algorithm>

#include "builder/core/scopes.h"
#include "builder/flow/region.h"

namespace shoal {
namespace {

uint64_t NextSerial() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

std::string LowerCase(std::string text) {
  for (char& c : text) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return text;
}

// The graph's mutex is held.
void UpdateFinished(detail::GraphState& graph) {
  // Constructions are kept in order of their start.
  const size_t count =
      graph.constructions.empty() ? graph.nodes.size() : graph.constructions.front().second;
  graph.finished.store(count, std::memory_order_release);
}

}  // namespace

detail::GraphState::GraphState() : serial(NextSerial()) {}
detail::GraphState::~GraphState() = default;

namespace builder {

NodeState& NodeOf(const Operation& op) {
  if (!op) Refuse("a null Operation or Output was used");
  return *op.state();
}

OutputState& StateOf(const Output& output) {
  NodeState& node = NodeOf(output);
  if (static_cast<size_t>(output.index()) >= node.outputs.size()) {
    Refuse(Describe(node), " has no output ", output.index());
  }
  return node.outputs[output.index()];
}

std::string Describe(const NodeState& node) {
  return StrCat("node '", node.name, "' (", node.op->name, ")");
}

std::vector<PartialShape> HandleShapes(const Output& handle) {
  const std::lock_guard lock(NodeOf(handle).graph->mutex);
  return StateOf(handle).handle_shapes;
}

void ReplaceShape(const Output& output, PartialShape shape) {
  const std::lock_guard lock(NodeOf(output).graph->mutex);
  StateOf(output).shape = std::move(shape);
}

void ReplaceInput(const Operation& op, int index, const Output& input) {
  NodeState& node = NodeOf(op);
  const std::lock_guard lock(node.graph->mutex);
  std::vector<Operation>& old_consumers = StateOf(node.inputs[index]).consumers;
  old_consumers.erase(std::find(old_consumers.begin(), old_consumers.end(), op));
  node.inputs[index] = input;
  StateOf(input).consumers.push_back(op);
}

void RequireNotFinalized(const GraphState& graph) {
  if (graph.finalized.load(std::memory_order_relaxed)) {
    throw Error(FailedPrecondition("Graph is finalized and cannot be modified."));
  }
}

std::string ClaimName(GraphState& graph, std::string name, bool mark_as_used) {
  std::string key = LowerCase(name);
  const std::lock_guard lock(graph.mutex);
  const auto found = graph.name_uses.find(key);
  if (found != graph.name_uses.end()) {
    int number = found->second;
    while (graph.name_uses.contains(StrCat(key, '_', number))) ++number;
    if (mark_as_used) found->second = number + 1;
    const std::string suffix = StrCat('_', number);
    name += suffix;
    key += suffix;
  }
  if (mark_as_used) graph.name_uses.emplace(std::move(key), 1);
  return name;
}

void Publish(GraphState& graph, std::span<std::unique_ptr<NodeState>> nodes) {
  const std::lock_guard lock(graph.mutex);
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (graph.nodes_by_name.emplace(nodes[i]->name, nodes[i].get()).second) continue;
    for (const auto& added : nodes.first(i)) graph.nodes_by_name.erase(added->name);
    Refuse("the graph already has a node named '", nodes[i]->name, "'");
  }
  for (std::unique_ptr<NodeState>& node : nodes) {
    node->id = static_cast<int>(graph.nodes.size());
    for (const Output& input : node->inputs) StateOf(input).consumers.emplace_back(node.get());
    graph.nodes.push_back(std::move(node));
  }
  UpdateFinished(graph);
}

Construction::Construction(GraphState& graph) : graph_(graph) {
  const std::lock_guard lock(graph.mutex);
  first_ = graph.nodes.size();
  graph.constructions.emplace_back(std::this_thread::get_id(), first_);
}

Construction::~Construction() {
  const std::lock_guard lock(graph_.mutex);
  auto& open = graph_.constructions;
  open.erase(std::find(open.begin(), open.end(), std::pair(std::this_thread::get_id(), first_)));
  UpdateFinished(graph_);
  graph_.construction_ended.notify_all();
}

}  // namespace builder
}  // namespace shoal
