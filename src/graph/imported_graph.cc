#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/errors.h"
#include "graph/dataflow.h"
#include "graph/graph_size.h"
#include "graph/stand_ins.h"

namespace shoal {
namespace {

// "node:1" as ("node", 1).
Result<std::pair<std::string, int>> SplitTensorName(std::string_view name) {
  const size_t colon = name.rfind(':');
  int index = 0;
  if (colon != std::string_view::npos) {
    const char* end = name.data() + name.size();
    const auto parsed = std::from_chars(name.data() + colon + 1, end, index);
    if (parsed.ec != std::errc() || parsed.ptr != end || index < 0) {
      return InvalidArgument("'", name, "' is not a tensor's name, such as 'node:0'");
    }
  }
  return std::pair(std::string(name.substr(0, colon)), index);
}

// Gives the lacking nodes among the inputs of `node` the outputs that it takes from them.
void FitLackingInputs(ImportedGraph& graph, const Node& node,
                      const std::vector<std::string>& inputs) {
  constexpr size_t kMaxOutputs = 1 << 14;
  for (size_t i = 0; i < std::min(inputs.size(), node.types.inputs.size()); ++i) {
    const auto parts = SplitTensorName(inputs[i]);
    if (!parts.ok()) continue;
    const Result<int> id = graph.FindNode(parts->first);
    const size_t index = parts->second;
    if (!id.ok() || !IsLacking(graph.dataflow()[*id]) || index >= kMaxOutputs) continue;
    std::vector<EdgeType>& outputs = graph.dataflow()[*id].types.outputs;
    if (index >= outputs.size()) outputs.resize(index + 1);
    if (outputs[index].dtype == DType::kInvalid) outputs[index].dtype = node.types.inputs[i].dtype;
    outputs[index].is_ref |= node.types.inputs[i].is_ref;
  }
}

// Also one of a lacking node whose type is not known.
Result<Endpoint> FindAnyOutput(const ImportedGraph& graph, std::string_view name) {
  SHOAL_ASSIGN_OR_RETURN(const auto parts, SplitTensorName(name));
  SHOAL_ASSIGN_OR_RETURN(const int id, graph.FindNode(parts.first));
  const Node& node = graph.dataflow()[id];
  if (static_cast<size_t>(parts.second) < node.types.outputs.size())
    return Endpoint{id, parts.second};
  if (IsLacking(node)) return LackOf(node.name, node.attrs, node.device);
  return InvalidArgument("there is no tensor '", name, "': ", node, " has ",
                         node.types.outputs.size(), " outputs");
}

}  // namespace

bool IsValidNodeName(std::string_view name) {
  const auto is_allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '.' || c == '-' || c == '/' || c == '>';
  };
  return !name.empty() && std::all_of(name.begin(), name.end(), is_allowed);
}

Status ImportedGraph::Extend(std::vector<NodeDef> defs) {
  const int first = graph_.size();
  SHOAL_RETURN_IF_ERROR(CheckGraphSize(first + defs.size()));
  Status status = [&] {
    for (NodeDef& def : defs) SHOAL_RETURN_IF_ERROR(Declare(def));
    for (int id = first; id < graph_.size(); ++id) {
      FitLackingInputs(*this, graph_[id], defs[id - first].inputs);
      const Status connected = Connect(graph_[id], defs[id - first].inputs);
      if (!connected.ok()) return BlameNode(graph_[id], connected);
    }
    return OkStatus();
  }();
  if (!status.ok()) Truncate(first);
  return status;
}

void ImportedGraph::Truncate(int size) {
  for (int id = size; id < graph_.size(); ++id) ids_.erase(graph_[id].name);
  graph_.nodes.resize(size);
}

Status ImportedGraph::Declare(NodeDef& def) {
  if (!IsValidNodeName(def.name))
    return InvalidArgument("'", def.name, "' is not a valid node name");
  Node node{.name = std::move(def.name),
            .op = ops_->FindSchema(def.op),
            .attrs = std::move(def.attrs),
            .device = std::move(def.device)};
  if (node.op == nullptr) {
    return {Code::kNotFound,
            StrCat("node '", node.name, "' has op type '", def.op,
                   "', which Shoal does not have; dir(tf.raw_ops) lists those that it has"),
            node.name};
  }
  Result<Signature> types = ResolveSignature(*node.op, node.attrs);
  if (!types.ok()) return BlameNode(node, types.status());
  node.types = *std::move(types);
  if (IsLacking(node)) {
    node.types.inputs.resize(std::ranges::count_if(
        def.inputs, [](const std::string& input) { return !input.starts_with('^'); }));
  }
  if (!ids_.emplace(node.name, graph_.size()).second) {
    return BlameNode(node, InvalidArgument("another node has the same name"));
  }
  graph_.nodes.push_back(std::move(node));
  return OkStatus();
}

Status ImportedGraph::Connect(Node& node, const std::vector<std::string>& inputs) const {
  for (const std::string& input : inputs) {
    if (input.starts_with('^')) {
      const Result<int> id = FindNode(input.substr(1));
      if (!id.ok()) return InvalidArgument("bad control input: ", id.status().message());
      node.control_inputs.push_back(*id);
      continue;
    }
    const Result<Endpoint> output = FindAnyOutput(*this, input);
    if (!output.ok()) return InvalidArgument("bad input: ", output.status().message());
    if (!node.control_inputs.empty())
      return InvalidArgument("input '", input, "' follows a control input");
    node.inputs.push_back(*output);
  }
  if (node.inputs.size() != node.types.inputs.size()) {
    return InvalidArgument("it takes ", node.types.inputs.size(), " inputs, but has ",
                           node.inputs.size());
  }
  if (IsLacking(node)) return OkStatus();
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const EdgeType wanted = node.types.inputs[i];
    const EdgeType given = graph_.TypeOf(node.inputs[i]);
    if (given.dtype != wanted.dtype || (wanted.is_ref && !given.is_ref)) {
      return InvalidArgument("input ", i, " must be ", wanted, ", but '", inputs[i], "' is ",
                             given);
    }
  }
  return OkStatus();
}

Result<int> ImportedGraph::FindNode(const std::string& name) const {
  const auto found = ids_.find(name);
  if (found == ids_.end()) return NotFound("the graph has no node '", name, "'");
  return found->second;
}

Result<Endpoint> ImportedGraph::FindOutput(std::string_view name) const {
  SHOAL_ASSIGN_OR_RETURN(const Endpoint output, FindAnyOutput(*this, name));
  if (graph_.TypeOf(output).dtype != DType::kInvalid) return output;
  const Node& lacking = graph_[output.node];
  return LackOf(lacking.name, lacking.attrs, lacking.device);
}

}  // namespace shoal
