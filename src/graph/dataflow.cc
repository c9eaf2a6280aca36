#include "graph/dataflow.h"

#include "base/errors.h"
#include "graph/stand_ins.h"

namespace shoal {

std::string ToString(const Node& node) {
  // The attrs may be what is wrong with the node.
  const AttrValue* lacked = IsLacking(node) ? node.attrs.Find("op") : nullptr;
  const bool is_named = lacked != nullptr && lacked->kind() == AttrKind::kString;
  const std::string& op = is_named ? lacked->AsString() : node.op->name;
  return StrCat("node '", node.name, "' (", op, ")");
}

Status BlameNode(const Node& node, const Status& cause) {
  return {cause.code(), StrCat(node, ": ", cause.message()), node.name};
}

std::string Dataflow::NameOf(Endpoint output) const {
  const std::string& name = nodes[output.node].name;
  return output.index == 0 ? name : StrCat(name, ":", output.index);
}

int Dataflow::Add(std::string name, const OpSchema& op, Attrs attrs, std::vector<Endpoint> inputs,
                  int task) {
  Signature types = ResolveSignature(op, attrs).ValueOrThrow();
  nodes.push_back({.name = std::move(name),
                   .op = &op,
                   .attrs = std::move(attrs),
                   .inputs = std::move(inputs),
                   .types = std::move(types),
                   .task = task});
  return size() - 1;
}

void Dataflow::Retain(const std::vector<bool>& keep) {
  std::vector<int> new_ids(nodes.size(), -1);
  int kept = 0;
  for (int id = 0; id < size(); ++id) {
    if (!keep[id]) continue;
    if (kept != id) nodes[kept] = std::move(nodes[id]);
    new_ids[id] = kept++;
  }
  nodes.resize(kept);
  const auto renumber = [&](int& id) {
    id = new_ids[id];
    SHOAL_CHECK(id >= 0);
  };
  for (Node& node : nodes) {
    for (Endpoint& input : node.inputs) renumber(input.node);
    for (int& input : node.control_inputs) renumber(input);
  }
}

GraphDef ToGraphDef(const Dataflow& graph) {
  GraphDef def;
  def.nodes.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    NodeDef& out =
        def.nodes.emplace_back(NodeDef{node.name, node.op->name, {}, node.device, node.attrs});
    for (const Endpoint input : node.inputs) out.inputs.push_back(graph.NameOf(input));
    for (const int input : node.control_inputs) out.inputs.push_back("^" + graph[input].name);
  }
  return def;
}

Result<std::vector<int>> TopologicalOrder(const Dataflow& graph) {
  enum class Mark : uint8_t { kNew, kOpen, kDone };
  struct Visit {
    int node;
    size_t next_input;
  };
  std::vector<Mark> marks(graph.size(), Mark::kNew);
  std::vector<int> order;
  order.reserve(marks.size());
  std::vector<Visit> stack;
  for (int root = 0; root < graph.size(); ++root) {
    if (marks[root] != Mark::kNew) continue;
    marks[root] = Mark::kOpen;
    stack.push_back({root, 0});
    while (!stack.empty()) {
      const int id = stack.back().node;
      const Node& node = graph[id];
      const size_t position = stack.back().next_input++;
      if (position == node.inputs.size() + node.control_inputs.size()) {
        marks[id] = Mark::kDone;
        order.push_back(id);
        stack.pop_back();
        continue;
      }
      const bool is_data = position < node.inputs.size();
      const int input =
          is_data ? node.inputs[position].node : node.control_inputs[position - node.inputs.size()];
      const bool is_back_edge =
          is_data && node.role() == OpRole::kMerge && graph[input].role() == OpRole::kNextIteration;
      if (is_back_edge || marks[input] == Mark::kDone) continue;
      if (marks[input] == Mark::kOpen) {
        return BlameNode(node, InvalidArgument("the graph has a cycle through its input '",
                                               graph[input].name, "'"));
      }
      marks[input] = Mark::kOpen;
      stack.push_back({input, 0});
    }
  }
  return order;
}

}  // namespace shoal
