#include "graph/function_body.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/errors.h"
#include "graph/later_attrs.h"
#include "graph/stand_ins.h"

namespace shoal {
namespace {

Status InFunction(const std::string& name, const Status& failure) {
  return {failure.code(), StrCat("in function '", name, "': ", failure.message())};
}

// "output_name:position" for each of a node's outputs. Its attrs must have been resolved.
std::vector<std::string> OutputSpellings(const OpSchema& op, const Attrs& attrs) {
  std::vector<std::string> spellings;
  for (const auto& [name, type] : op.outputs) {
    const int64_t count = type.is_type_list         ? std::ssize(attrs[type.type_attr].AsTypes())
                          : type.count_attr.empty() ? 1
                                                    : attrs[type.count_attr].AsInt();
    for (int64_t i = 0; i < count; ++i) spellings.push_back(StrCat(name, ':', i));
  }
  return spellings;
}

Result<FunctionBody> Flatten(const FunctionDef& function, const OpCatalog& ops) {
  FunctionBody body;
  std::unordered_map<std::string, Endpoint> tensors;
  std::unordered_map<std::string_view, int> ids;
  for (const auto& [name, dtype] : function.arguments) {
    tensors[name] = body.arguments.emplace_back(Endpoint{static_cast<int>(body.nodes.size())});
    body.nodes.push_back({.name = name, .op = "Placeholder", .attrs = {{"dtype", dtype}}});
  }
  for (const NodeDef& given : function.nodes) {
    const int id = ids[given.name] = static_cast<int>(body.nodes.size());
    NodeDef& node = body.nodes.emplace_back(given);
    node.device.clear();
    const OpSchema* op = ops.FindSchema(node.op);
    if (op == nullptr) return NotFound("Shoal has no op '", node.op, "'");
    SHOAL_RETURN_IF_ERROR(
        ResolveSignature(*op, node.attrs).status().Prefixed(StrCat("node '", node.name, "': ")));
    int index = 0;
    for (const std::string& output : OutputSpellings(*op, node.attrs))
      tensors[StrCat(node.name, ':', output)] = {id, index++};
  }
  const auto find = [&](const std::string& spelling) -> Result<Endpoint> {
    const auto found = tensors.find(spelling);
    if (found == tensors.end()) return InvalidArgument("there is no tensor '", spelling, "'");
    return found->second;
  };
  for (NodeDef& node : body.nodes) {
    for (std::string& input : node.inputs) {
      if (input.starts_with('^')) continue;
      SHOAL_ASSIGN_OR_RETURN(const Endpoint source, find(input));
      input = StrCat(body.nodes[source.node].name, ':', source.index);
    }
  }
  for (const FunctionDef::Result& result : function.results) {
    SHOAL_ASSIGN_OR_RETURN(body.results.emplace_back(), find(result.tensor));
  }
  for (const std::string& effect : function.effects) {
    if (!ids.contains(effect)) return InvalidArgument("there is no node '", effect, "'");
    body.effects.push_back(ids[effect]);
  }
  return body;
}

// Spells the tensors of a graph as a function does, and copies each node that is named.
class Extractor {
 public:
  Extractor(const ImportedGraph& source, const OpCatalog& ops, FunctionDef& function)
      : source_(source), graph_(source.dataflow()), ops_(ops), function_(function) {}

  Status Run(const FunctionBody& body) {
    for (const Endpoint argument : body.arguments) {
      std::string name = StrCat("argument_", function_.arguments.size());
      while (source_.FindNode(name).ok()) name += '_';
      if (!arguments_.emplace(argument, name).second)
        return InvalidArgument("'", graph_.NameOf(argument), "' is an argument twice");
      function_.arguments.push_back({name, graph_.TypeOf(argument).dtype});
    }
    for (const Endpoint result : body.results)
      function_.results.push_back({Spell(result), graph_.TypeOf(result).dtype});
    for (const int effect : body.effects) function_.effects.push_back(Need(effect));
    while (!pending_.empty()) {
      const Node& node = graph_[pending_.back()];
      pending_.pop_back();
      SHOAL_RETURN_IF_ERROR(Copy(node));
    }
    return OkStatus();
  }

 private:
  const std::string& Need(int id) {
    const Node& node = graph_[id];
    if (!spellings_.contains(id)) {
      spellings_[id] = OutputSpellings(*node.op, node.attrs);
      pending_.push_back(id);
    }
    return node.name;
  }

  std::string Spell(Endpoint tensor) {
    if (const auto found = arguments_.find(tensor); found != arguments_.end()) return found->second;
    const std::string& node = Need(tensor.node);
    const std::vector<std::string>& outputs = spellings_[tensor.node];
    // A node that Shoal lacks has none, and fails when it is copied.
    return tensor.index < std::ssize(outputs) ? StrCat(node, ':', outputs[tensor.index]) : node;
  }

  Status Copy(const Node& node) {
    if (IsLacking(node)) return LackOf(node.name, node.attrs, "");
    if (node.role() == OpRole::kPlaceholder)
      return InvalidArgument(node, " is needed, but is not among the arguments");
    NodeDef copy{.name = node.name, .op = node.op->name, .attrs = node.attrs};
    DropLaterAttrs(copy, ops_);
    copy.attrs.Erase("_class");
    for (const Endpoint input : node.inputs) copy.inputs.push_back(Spell(input));
    for (const int before : node.control_inputs) {
      const auto argument = arguments_.find({before, 0});
      const bool is_argument = argument != arguments_.end() && graph_[before].op->stands_for_feed;
      copy.inputs.push_back('^' + (is_argument ? argument->second : Need(before)));
    }
    function_.nodes.push_back(std::move(copy));
    return OkStatus();
  }

  const ImportedGraph& source_;
  const Dataflow& graph_;
  const OpCatalog& ops_;
  FunctionDef& function_;
  std::map<Endpoint, std::string> arguments_;
  // By id, for the nodes that are needed.
  std::unordered_map<int, std::vector<std::string>> spellings_;
  std::vector<int> pending_;
};

}  // namespace

Result<FunctionBody> BodyOf(const FunctionDef& function, const OpCatalog& ops) {
  Result<FunctionBody> body = Flatten(function, ops);
  if (!body.ok()) return InFunction(function.name, body.status());
  return body;
}

Result<Function> ToFunction(std::string name, FunctionBody body, const OpCatalog& ops) {
  const auto function = std::make_shared<FunctionDef>(FunctionDef{.name = std::move(name)});
  ImportedGraph source(ops);
  Status status = source.Extend(std::move(body.nodes));
  if (status.ok()) status = Extractor(source, ops, *function).Run(body);
  if (!status.ok()) return InFunction(function->name, status);
  return Function(function);
}

}  // namespace shoal
