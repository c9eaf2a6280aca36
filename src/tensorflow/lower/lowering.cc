#include "tensorflow/lower/lowering.h"

#include <algorithm>
#include <charconv>
#include <deque>
#include <map>
#include <set>
#include <unordered_map>

#include "base/errors.h"
#include "graph/function_body.h"
#include "graph/stand_ins.h"
#include "tensorflow/lower/rules.h"
#include "tensorflow/lower/unknown_attrs.h"

namespace shoal {
namespace {

// A few functions that each call the next one twice would otherwise fill any memory.
constexpr size_t kMaxAddedNodes = 1 << 20;
constexpr size_t kMaxAddedBytes = size_t{2} << 30;

bool IsEndOfEdge(std::string_view op) {
  return op == "_Send" || op == "_Recv" || op == "_HostSend" || op == "_HostRecv";
}

Status CheckTypes(const NodeDef& node, const OpSchema& op) {
  for (const AttrSchema& attr : op.attrs) {
    const AttrValue* value = node.attrs.Find(attr.name);
    if (value == nullptr || value->kind() != attr.kind) continue;
    if (attr.kind != AttrKind::kType && attr.kind != AttrKind::kTypes) continue;
    for (const DType type : value->is_list() ? value->AsTypes() : std::vector{value->AsType()}) {
      if (attr.allowed_types.Has(type)) continue;
      return Unimplemented("its attr ", attr.name, " is ", type,
                           ", but Shoal has this op only for ", attr.allowed_types);
    }
  }
  return OkStatus();
}

NodeDef Lacking(const wire::NodeDef& node, const Status& cause) {
  return {
      node.name(),
      std::string(kLackingOp),
      {node.input().begin(), node.input().end()},
      node.device(),
      {{"op", node.op()}, {"reason", cause.message()}, {"code", static_cast<int>(cause.code())}}};
}

class Lowerer {
 public:
  Lowerer(const wire::GraphDef& graph, FunctionLibrary& library, const OpCatalog& ops,
          bool is_partition)
      : graph_(graph), library_(library), ops_(ops), is_partition_(is_partition) {}

  Result<std::vector<NodeDef>> Run() {
    nodes_.reserve(graph_.node_size());
    for (const wire::NodeDef& node : graph_.node()) {
      const size_t first = nodes_.size();
      SHOAL_RETURN_IF_ERROR(Lower(node, nullptr));
      for (; !pending_.empty(); pending_.pop_front()) {
        SHOAL_RETURN_IF_ERROR(Lower(*pending_.front().node, pending_.front().caller));
      }
      // Only a client can feed or fetch by name, and only its own nodes.
      for (size_t i = is_partition_ ? first : first + 1; i < nodes_.size(); ++i)
        Dissolve(nodes_[i]);
    }
    if (!dissolved_.empty()) BypassDissolved();
    return std::move(nodes_);
  }

 private:
  struct Pending {
    std::unique_ptr<wire::NodeDef> node;
    const Caller* caller = nullptr;
  };

  // Appends exactly one node, of the same name.
  Status Lower(const wire::NodeDef& node, const Caller* caller) {
    Status status;
    try {
      status = Replace(node, caller);
    } catch (const std::exception&) {
      status = CurrentExceptionStatus();
    }
    if (status.code() == Code::kUnimplemented) {
      nodes_.push_back(Lacking(node, status));
    } else if (!status.ok()) {
      return {status.code(),
              StrCat("node '", node.name(), "' (", node.op(), "): ", status.message()),
              node.name()};
    }
    return OkStatus();
  }

  // The planner's ops are not TensorFlow's of those names.
  const OpSchema* SchemaOf(const std::string& op) const {
    const OpSchema* schema = ops_.FindSchema(op);
    return schema != nullptr && schema->origin != OpOrigin::kPlanner ? schema : nullptr;
  }

  Status Replace(const wire::NodeDef& node, const Caller* caller) {
    const std::string& op = node.op();
    const OpSchema* schema = SchemaOf(op);
    const bool is_kept = schema != nullptr || (is_partition_ && IsEndOfEdge(op));
    const CallRule call = is_kept ? nullptr : FindCallRule(op);
    const CompositeRule composite = is_kept ? nullptr : FindCompositeRule(op);
    if (is_kept || call != nullptr || composite != nullptr) {
      SHOAL_RETURN_IF_ERROR(CheckUnknownAttrs(node, [&](std::string_view attr) {
        return schema != nullptr ? schema->FindAttr(attr) != nullptr : IsAttrOfReplacedOp(op, attr);
      }));
    }
    if (is_kept) return Keep(node, schema);
    Expansion expansion(node);
    if (call != nullptr) {
      call(expansion, Inliner(library_, ops_, caller));
    } else if (composite != nullptr) {
      composite(expansion);
    } else if (library_.Find(op) != nullptr) {
      ExpandDirectCall(expansion, Inliner(library_, ops_, caller));
    } else {
      nodes_.push_back(
          Lacking(node, NotFound("Shoal lacks this op; dir(tf.raw_ops) lists those that it has")));
      return OkStatus();
    }
    SHOAL_RETURN_IF_ERROR(Enqueue(expansion.added(), caller));
    const wire::NodeDef& replacement = expansion.replacement();
    schema = SchemaOf(replacement.op());
    if (schema == nullptr) return Unimplemented("Shoal lacks the op ", replacement.op());
    return Keep(replacement, schema);
  }

  Status Keep(const wire::NodeDef& message, const OpSchema* schema) {
    SHOAL_ASSIGN_OR_RETURN(NodeDef node, ReadNode(message, schema));
    if (schema != nullptr) {
      SHOAL_RETURN_IF_ERROR(CheckTypes(node, *schema));
      for (const auto& [name, value] : message.attr()) {
        if (!name.starts_with('_') && schema->FindAttr(name) == nullptr) node.attrs.Erase(name);
      }
    }
    nodes_.push_back(std::move(node));
    return OkStatus();
  }

  Result<NodeDef> ReadNode(const wire::NodeDef& message, const OpSchema* schema) {
    const int producer = graph_.versions().producer();
    const auto takes_function = [](const AttrSchema& attr) {
      return attr.kind == AttrKind::kFunction;
    };
    if (schema == nullptr || std::ranges::none_of(schema->attrs, takes_function))
      return FromMessage(message, producer);
    wire::NodeDef rest = message;
    Attrs functions;
    for (const auto& [name, value] : message.attr()) {
      const AttrSchema* attr = schema->FindAttr(name);
      if (attr == nullptr || !takes_function(*attr) || !value.has_func()) continue;
      const wire::NameAttrList& callee = value.func();
      functions.Set(name, library_.Instantiate(callee, [&] { return LowerFunction(callee); }));
      rest.mutable_attr()->erase(name);
    }
    SHOAL_ASSIGN_OR_RETURN(NodeDef node, FromMessage(rest, producer));
    for (const auto& [name, function] : functions) node.attrs.Set(name, function);
    return node;
  }

  // A function is lowered as the graph of one call, from placeholders to identities.
  Function LowerFunction(const wire::NameAttrList& callee) {
    wire::GraphDef graph;
    *graph.mutable_versions() = graph_.versions();
    const CallGraph call = Inliner(library_, ops_, nullptr).WriteCall(callee, graph);
    FunctionBody body{Lowerer(graph, library_, ops_, /*is_partition=*/true).Run().ValueOrThrow()};
    std::unordered_map<std::string_view, int> ids;
    for (const NodeDef& node : body.nodes) ids.emplace(node.name, ids.size());
    for (const std::string& name : call.arguments) body.arguments.push_back({ids.at(name)});
    for (const std::string& name : call.results) body.results.push_back({ids.at(name)});
    body.effects.push_back(ids.at(call.node));
    Result<Function> function = ToFunction(callee.name(), std::move(body), ops_);
    // An op that Shoal lacks fails only the steps that call the function.
    if (function.status().code() == Code::kNotFound)
      throw Error(Unimplemented(function.status().message()));
    return std::move(function).ValueOrThrow();
  }

  Status Enqueue(std::vector<Expansion::Added>& added, const Caller* outer) {
    for (auto& [node, function] : added) {
      added_bytes_ += node->ByteSizeLong();
      if (++added_nodes_ > kMaxAddedNodes || added_bytes_ > kMaxAddedBytes) {
        return ResourceExhausted("with its calls inlined, the graph grows by more than ",
                                 kMaxAddedNodes, " nodes or ", kMaxAddedBytes, " bytes");
      }
      const Caller* caller = outer;
      if (function != nullptr) {
        caller = &callers_.try_emplace({function, outer}, Caller{function, outer}).first->second;
      }
      pending_.push_back({std::move(node), caller});
    }
    return OkStatus();
  }

  // A node that only names outputs is left with its control edges.
  void Dissolve(NodeDef& node) {
    if (node.op != "IdentityN" || node.attrs.Find(kNamesOutputsAttr) == nullptr) return;
    dissolved_[node.name] = node.inputs;
    node.op = "NoOp";
    node.attrs = {};
    for (std::string& input : node.inputs) input = input.starts_with('^') ? input : After(input);
  }

  void BypassDissolved() {
    for (NodeDef& node : nodes_) {
      for (std::string& input : node.inputs) {
        const size_t colon = std::min(input.find(':'), input.size());
        const auto found = dissolved_.find(input.substr(0, colon));
        if (found == dissolved_.end()) continue;
        size_t index = 0;
        if (colon < input.size()) {
          std::from_chars(input.data() + colon + 1, input.data() + input.size(), index);
        }
        if (index < found->second.size()) input = found->second[index];
      }
    }
  }

  const wire::GraphDef& graph_;
  FunctionLibrary& library_;
  const OpCatalog& ops_;
  const bool is_partition_;
  std::vector<NodeDef> nodes_;
  std::deque<Pending> pending_;
  // The tensors that the outputs of each such node named.
  std::unordered_map<std::string, Names> dissolved_;
  std::map<std::pair<const wire::FunctionDef*, const Caller*>, Caller> callers_;
  size_t added_nodes_ = 0;
  size_t added_bytes_ = 0;
};

GraphDef WithOwnNodesFirst(std::vector<NodeDef> nodes, const wire::GraphDef& graph) {
  GraphDef ordered;
  for (const wire::FunctionDef& function : graph.library().function())
    ordered.library.emplace(function.signature().name(), function.SerializeAsString());
  std::vector<NodeDef> added;
  for (NodeDef& node : nodes) {
    const int next = static_cast<int>(ordered.nodes.size());
    const bool is_own = next < graph.node_size() && node.name == graph.node(next).name();
    (is_own ? ordered.nodes : added).push_back(std::move(node));
  }
  std::ranges::move(added, std::back_inserter(ordered.nodes));
  return ordered;
}

}  // namespace

GraphLowering::GraphLowering(const OpCatalog& ops)
    : ops_(ops), library_(std::make_unique<FunctionLibrary>()) {}

GraphLowering::~GraphLowering() = default;

Result<std::vector<NodeDef>> GraphLowering::Lower(const wire::GraphDef& graph) {
  library_->Add(graph.library());
  return Lowerer(graph, *library_, ops_, false).Run();
}

Result<std::vector<NodeDef>> LowerPartition(const wire::GraphDef& graph, const OpCatalog& ops,
                                            std::string_view task) {
  FunctionLibrary library;
  library.Add(graph.library());
  SHOAL_ASSIGN_OR_RETURN(std::vector<NodeDef> nodes, Lowerer(graph, library, ops, true).Run());
  for (const NodeDef& node : nodes) {
    if (node.op == kLackingOp) return LackOf(node.name, node.attrs, task);
  }
  return nodes;
}

Result<GraphDef> LowerForImport(std::string_view bytes, const OpCatalog& ops) {
  wire::GraphDef graph;
  SHOAL_RETURN_IF_ERROR(Parse(bytes, graph));
  SHOAL_ASSIGN_OR_RETURN(std::vector<NodeDef> nodes, GraphLowering(ops).Lower(graph));
  std::map<std::string, std::string> unknown;
  for (const NodeDef& node : nodes) {
    if (node.op != kLackingOp) continue;
    Status lack = LackOf(node.name, node.attrs, "");
    if (lack.code() != Code::kNotFound) return lack;
    const std::string& op = node.attrs["op"].AsString();
    unknown.try_emplace(op, StrCat(op, " (node '", node.name, "')"));
  }
  if (unknown.empty()) return WithOwnNodesFirst(std::move(nodes), graph);
  Names listed;
  for (auto& [op, text] : unknown) listed.push_back(std::move(text));
  return NotFound("Shoal lacks these ops: ", StrJoin(listed));
}

}  // namespace shoal
