#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/errors.h"
#include "graph/dataflow.h"

namespace shoal {

bool IsValidNodeName(std::string_view name) {
  const auto is_allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '.' || c == '-' || c == '/' || c == '>';
  };
  return !name.empty() && std::all_of(name.begin(), name.end(), is_allowed);
}

Status ImportedGraph::Extend(std::vector<NodeDef> defs) {
  const int first = graph_.size();
  Status status = [&] {
    for (NodeDef& def : defs) SHOAL_RETURN_IF_ERROR(Declare(def));
    for (int id = first; id < graph_.size(); ++id) {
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
                   "', which Shoal does not have; docs/compatibility.md lists the ops"),
            node.name};
  }
  Result<Signature> types = ResolveSignature(*node.op, node.attrs);
  if (!types.ok()) return BlameNode(node, types.status());
  node.types = *std::move(types);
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
    const Result<Endpoint> output = FindOutput(input);
    if (!output.ok()) return InvalidArgument("bad input: ", output.status().message());
    if (!node.control_inputs.empty())
      return InvalidArgument("input '", input, "' follows a control input");
    node.inputs.push_back(*output);
  }
  if (node.inputs.size() != node.types.inputs.size()) {
    return InvalidArgument("it takes ", node.types.inputs.size(), " inputs, but has ",
                           node.inputs.size());
  }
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
  const size_t colon = name.rfind(':');
  int index = 0;
  if (colon != std::string_view::npos) {
    const char* end = name.data() + name.size();
    const auto parsed = std::from_chars(name.data() + colon + 1, end, index);
    if (parsed.ec != std::errc() || parsed.ptr != end || index < 0) {
      return InvalidArgument("'", name, "' is not a tensor's name, such as 'node:0'");
    }
  }
  SHOAL_ASSIGN_OR_RETURN(const int id, FindNode(std::string(name.substr(0, colon))));
  const size_t count = graph_[id].types.outputs.size();
  if (static_cast<size_t>(index) >= count) {
    return InvalidArgument("there is no tensor '", name, "': ", graph_[id], " has ", count,
                           " outputs");
  }
  return Endpoint{id, index};
}

}  // namespace shoal
