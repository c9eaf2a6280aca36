#include "plan/graph_editor.h"

#include <algorithm>

#include "tensor/elements.h"

namespace shoal {

GraphEditor::GraphEditor(Dataflow& graph, const OpRegistry& ops, std::span<const int> targets,
                         const std::set<int>& spared_tasks)
    : graph_(graph),
      ops_(ops),
      targets_(targets.begin(), targets.end()),
      spared_tasks_(spared_tasks),
      uses_(graph.size()) {
  for (int id = 0; id < size(); ++id) {
    Connect(id);
    for (const int input : graph_[id].control_inputs) uses_[input].push_back({id, Use::kControl});
  }
}

Endpoint GraphEditor::Origin(Endpoint output) const {
  while (graph_[output.node].role() == OpRole::kIdentity) {
    output = graph_[output.node].inputs[output.index];
  }
  return output;
}

const Tensor* GraphEditor::ConstantAt(Endpoint output) const {
  const Node& node = graph_[Origin(output).node];
  return node.role() == OpRole::kConst ? &node.attrs["value"].AsTensor() : nullptr;
}

std::optional<int64_t> GraphEditor::IntegerAt(Endpoint output) const {
  const Tensor* value = ConstantAt(output);
  if (value == nullptr || value->size() != 1 || !kIndexTypes.Has(value->dtype())) return {};
  return IndexAt(*value);
}

bool GraphEditor::HasOneUse(int id) const {
  return uses_[id].size() == 1 && uses_[id][0].input != Use::kControl && !IsTarget(id);
}

int GraphEditor::Add(std::string_view op, Attrs attrs, std::vector<Endpoint> inputs, int task) {
  std::string name = StrCat(graph_[inputs.at(0).node].name, "/", op, "_", size());
  const int id =
      graph_.Add(std::move(name), *ops_.Find(op), std::move(attrs), std::move(inputs), task);
  uses_.emplace_back();
  Connect(id);
  return id;
}

void GraphEditor::Replace(int id, std::string_view op, Attrs attrs, std::vector<Endpoint> inputs) {
  Node& node = graph_[id];
  node.op = ops_.Find(op);
  node.types = ResolveSignature(*node.op, attrs).ValueOrThrow();
  for (int input = 0; input < std::ssize(node.inputs); ++input) Disconnect(id, input);
  node.attrs = std::move(attrs);
  node.inputs = std::move(inputs);
  Connect(id);
}

void GraphEditor::SetInput(int id, int input, Endpoint source) {
  Disconnect(id, input);
  graph_[id].inputs[input] = source;
  uses_[source.node].push_back({id, input});
}

void GraphEditor::CopyControlInputs(int other, int id) {
  std::vector<int>& own = graph_[id].control_inputs;
  for (const int input : graph_[other].control_inputs) {
    if (std::ranges::find(own, input) != own.end()) continue;
    own.push_back(input);
    uses_[input].push_back({id, Use::kControl});
  }
}

void GraphEditor::Redirect(Endpoint from, Endpoint to) {
  for (const auto [id, input] : std::vector(uses_[from.node])) {
    if (input != Use::kControl && id != to.node && graph_[id].inputs[input] == from) {
      SetInput(id, input, to);
    }
  }
}

void GraphEditor::Connect(int id) {
  const std::vector<Endpoint>& inputs = graph_[id].inputs;
  for (int i = 0; i < std::ssize(inputs); ++i) uses_[inputs[i].node].push_back({id, i});
}

// A constant may have a use for each node of the graph, and nobody asks what they are.
void GraphEditor::Disconnect(int id, int input) {
  const int source = graph_[id].inputs[input].node;
  if (graph_[source].role() == OpRole::kConst) return;
  std::erase_if(uses_[source], [&](Use use) { return use.node == id && use.input == input; });
}

}  // namespace shoal
