#include "tensorflow/lower/functions.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <charconv>
#include <unordered_map>
#include <unordered_set>

#include "base/errors.h"
#include "graph/device_name.h"
#include "graph/function_body.h"

namespace shoal {
namespace {

using AttrMap = google::protobuf::Map<std::string, wire::AttrValue>;

constexpr int kMaxCallDepth = 100;

// Inside a function, "argument", "node:output:position" or "^node".
struct BodyInput {
  explicit BodyInput(std::string_view text) : is_control(text.starts_with('^')) {
    if (is_control) text.remove_prefix(1);
    const auto next_part = [&] {
      const std::string_view part = text.substr(0, text.find(':'));
      text.remove_prefix(std::min(text.size(), part.size() + 1));
      return part;
    };
    source = next_part();
    output = next_part();
    std::from_chars(text.data(), text.data() + text.size(), position);
  }

  bool is_control;
  std::string_view source;
  std::string_view output;
  int position = 0;
};

std::unordered_map<std::string_view, const wire::NodeDef*> NodesByName(
    const wire::FunctionDef& function) {
  std::unordered_map<std::string_view, const wire::NodeDef*> nodes;
  for (const wire::NodeDef& node : function.node_def()) nodes.emplace(node.name(), &node);
  return nodes;
}

// What `own` leaves open is as the caller has it, unless the two name different jobs.
std::string InheritedDevice(const std::string& own, const std::string& callers) {
  if (own.empty()) return callers;
  Result<DeviceName> merged = DeviceName::Parse(callers);
  const Result<DeviceName> inner = DeviceName::Parse(own);
  if (!merged.ok() || !inner.ok() || (inner->job && merged->job && inner->job != merged->job)) {
    return own;
  }
  merged->OverrideWith(*inner);
  return ToString(*merged);
}

const wire::AttrValue& AttrOfCallee(const wire::NameAttrList& callee,
                                    const wire::FunctionDef& function, const std::string& name) {
  const auto given = callee.attr().find(name);
  if (given != callee.attr().end()) return given->second;
  for (const wire::OpDef::AttrDef& attr : function.signature().attr()) {
    if (attr.name() == name && attr.has_default_value()) return attr.default_value();
  }
  throw Error(InvalidArgument("function '", callee.name(), "' needs the attr '", name, "'"));
}

wire::DataType TypeOfArgument(const wire::NameAttrList& callee, const wire::FunctionDef& function,
                              const wire::OpDef::ArgDef& arg) {
  if (!arg.number_attr().empty() || !arg.type_list_attr().empty()) {
    throw Error(Unimplemented("Shoal cannot call function '", callee.name(), "', whose argument '",
                              arg.name(), "' is a list"));
  }
  return arg.type_attr().empty() ? arg.type()
                                 : AttrOfCallee(callee, function, arg.type_attr()).type();
}

class BodyCopy {
 public:
  BodyCopy(const wire::FunctionDef& function, const FunctionCall& call,
           const FunctionLibrary& library, const OpCatalog& ops, Expansion& expansion)
      : function_(function),
        call_(call),
        library_(library),
        ops_(ops),
        expansion_(expansion),
        prefix_(expansion.NameOf(call.scope) + "/"),
        nodes_(NodesByName(function)) {}

  CallResults Run() {
    const wire::OpDef& signature = function_.signature();
    if (signature.input_arg_size() != call_.arguments.size()) {
      Refuse("takes ", signature.input_arg_size(), " arguments, not ", call_.arguments.size());
    }
    for (int i = 0; i < signature.input_arg_size(); ++i)
      arguments_[signature.input_arg(i).name()] = i;
    CallResults results;
    for (const auto& [name, node] : function_.control_ret()) {
      results.effects.push_back(Translate("^" + node));
    }
    std::ranges::sort(results.effects);
    // One node gathers them, so that the edges number outputs plus effects, not their product.
    if (results.effects.size() > 1) {
      results.effects = {After(expansion_.Add("NoOp", results.effects).name())};
    }
    for (const wire::OpDef::ArgDef& output : signature.output_arg()) {
      const auto returned = function_.ret().find(output.name());
      if (returned == function_.ret().end()) Refuse("does not return '", output.name(), "'");
      const wire::DataType type = results.types.emplace_back(TypeOf(output));
      const Names inputs = Names{Translate(returned->second)} + results.effects;
      results.outputs.push_back(expansion_.Add("Identity", inputs).Passes(type).name());
    }
    while (!pending_.empty()) {
      const wire::NodeDef& node = *pending_.back();
      pending_.pop_back();
      CopyNode(node);
    }
    return results;
  }

 private:
  template <typename... Pieces>
  [[noreturn]] void Refuse(const Pieces&... pieces) const {
    throw Error(InvalidArgument("function '", call_.callee.name(), "' ", pieces...));
  }

  const wire::AttrValue& AttrOfCall(const std::string& name) const {
    return AttrOfCallee(call_.callee, function_, name);
  }
  wire::DataType TypeOf(const wire::OpDef::ArgDef& arg) const {
    return TypeOfArgument(call_.callee, function_, arg);
  }

  void FillPlaceholders(AttrMap& attrs) const {
    for (auto& [name, value] : attrs) {
      if (value.value_case() == wire::AttrValue::kPlaceholder) {
        value = AttrOfCall(value.placeholder());
      } else if (value.has_func()) {
        FillPlaceholders(*value.mutable_func()->mutable_attr());
      } else if (value.has_list()) {
        for (wire::NameAttrList& function : *value.mutable_list()->mutable_func()) {
          FillPlaceholders(*function.mutable_attr());
        }
      }
    }
  }

  int64_t LengthOf(const wire::NodeDef& node, const ArgType& type) const {
    if (!type.is_type_list && type.count_attr.empty()) return 1;
    const auto found =
        node.attr().find(std::string(type.is_type_list ? type.type_attr : type.count_attr));
    if (found == node.attr().end()) return 0;
    const bool is_open = found->second.value_case() == wire::AttrValue::kPlaceholder;
    const wire::AttrValue& value =
        is_open ? AttrOfCall(found->second.placeholder()) : found->second;
    return type.is_type_list ? value.list().type_size() : static_cast<int32_t>(value.i());
  }

  // The number of a named output among all of the node's.
  int64_t IndexOf(const wire::NodeDef& node, const BodyInput& input) {
    int64_t first = 0;
    if (const wire::FunctionDef* callee = library_.Find(node.op())) {
      for (const wire::OpDef::ArgDef& output : callee->signature().output_arg()) {
        if (output.name() == input.output) return first;
        ++first;
      }
    } else if (const OpSchema* schema = ops_.FindSchema(node.op())) {
      for (const ArgSchema& output : schema->outputs) {
        if (output.name == input.output) return first + input.position;
        first += LengthOf(node, output.type);
      }
    } else {
      // The ops that are expanded have one output or one list. Any other never runs, and its
      // outputs need only be kept apart.
      constexpr int64_t kApart = 256;
      auto& known = unknown_outputs_[&node];
      const auto order = known.try_emplace(std::string(input.output), known.size()).first->second;
      return static_cast<int64_t>(order) * kApart + input.position;
    }
    Refuse("uses '", node.name(), ":", input.output, "', but that op has no such output");
  }

  // An input as the graph spells it. Its node is copied sooner or later.
  std::string Translate(std::string_view text) {
    const BodyInput input(text);
    const auto argument = arguments_.find(input.source);
    const auto node = nodes_.find(input.source);
    const bool is_argument = argument != arguments_.end() && input.output.empty();
    if (!is_argument && node == nodes_.end())
      Refuse("has no node or argument '", input.source, "'");
    // An argument may have the name of a node.
    const std::string name = StrCat(prefix_, is_argument ? "_argument/" : "", input.source);
    if (needed_.insert(name).second) {
      if (is_argument) {
        expansion_.Add(name, "Identity", call_.arguments[argument->second])
            .Passes(TypeOf(function_.signature().input_arg(argument->second)));
      } else {
        pending_.push_back(node->second);
      }
    }
    if (input.is_control) return After(name);
    return is_argument ? name : StrCat(name, ":", IndexOf(*node->second, input));
  }

  void CopyNode(const wire::NodeDef& original) {
    wire::NodeDef node = original;
    node.set_name(prefix_ + original.name());
    FillPlaceholders(*node.mutable_attr());
    for (std::string& input : *node.mutable_input()) input = Translate(input);
    if (node.input().empty()) {
      for (const std::string& anchor : call_.anchors) node.add_input(anchor);
    }
    const auto labels = node.mutable_attr()->find("_class");
    if (labels == node.mutable_attr()->end()) {
      node.set_device(InheritedDevice(node.device(), expansion_.node().device()));
    } else {
      constexpr std::string_view kLabel = "loc:@";
      for (std::string& label : *labels->second.mutable_list()->mutable_s()) {
        if (!label.starts_with(kLabel)) continue;
        const std::string_view name = std::string_view(label).substr(kLabel.size());
        if (nodes_.contains(name)) {
          label.insert(kLabel.size(), prefix_);
        } else if (arguments_.contains(name)) {
          label.insert(kLabel.size(), prefix_ + "_argument/");
        }
      }
    }
    expansion_.AddFromBody(std::move(node), function_);
  }

  const wire::FunctionDef& function_;
  const FunctionCall& call_;
  const FunctionLibrary& library_;
  const OpCatalog& ops_;
  Expansion& expansion_;
  const std::string prefix_;
  const std::unordered_map<std::string_view, const wire::NodeDef*> nodes_;
  std::unordered_map<std::string_view, int> arguments_;
  std::unordered_set<std::string> needed_;
  std::vector<const wire::NodeDef*> pending_;
  std::map<const wire::NodeDef*, std::map<std::string, size_t>> unknown_outputs_;
};

}  // namespace

void FunctionLibrary::Add(const wire::FunctionDefLibrary& library) {
  for (const wire::FunctionDef& function : library.function()) {
    functions_[function.signature().name()] = function;
  }
}

const wire::FunctionDef* FunctionLibrary::Find(const std::string& name) const {
  const auto found = functions_.find(name);
  return found == functions_.end() ? nullptr : &found->second;
}

Function FunctionLibrary::Instantiate(const wire::NameAttrList& callee,
                                      FunctionRef<Function()> lower) {
  // Functions that call one another with ever new attrs would otherwise fill any memory.
  constexpr size_t kMaxInstances = 1 << 16;
  // Unlike the binary form, the text lists a map in order.
  const std::string key = callee.ShortDebugString();
  if (const auto known = instances_.find(key); known != instances_.end()) return known->second;
  if (depth_ == kMaxFunctionDepth || instances_.size() == kMaxInstances) {
    throw Error(InvalidArgument("function '", callee.name(), "' holds itself, is nested over ",
                                kMaxFunctionDepth, " deep or is one of too many"));
  }
  ++depth_;
  const absl::Cleanup leave = [&] { --depth_; };
  Function function = lower();
  return instances_[key] = std::move(function);
}

const wire::FunctionDef& Inliner::FunctionOf(const wire::NameAttrList& callee) const {
  if (const wire::FunctionDef* function = library_.Find(callee.name())) return *function;
  throw Error(NotFound("the graph's library has no function '", callee.name(), "'"));
}

CallResults Inliner::Inline(const FunctionCall& call, Expansion& expansion) const {
  const wire::FunctionDef& function = FunctionOf(call.callee);
  int depth = 0;
  for (const Caller* caller = caller_; caller != nullptr; caller = caller->outer) {
    if (caller->function == &function) {
      throw Error(Unimplemented("function '", call.callee.name(),
                                "' calls itself, and Shoal has no recursion"));
    }
    if (++depth == kMaxCallDepth) throw Error(Unimplemented("calls nest ", depth, " deep"));
  }
  return BodyCopy(function, call, library_, ops_, expansion).Run();
}

CallGraph Inliner::WriteCall(const wire::NameAttrList& callee, wire::GraphDef& graph) const {
  const wire::FunctionDef& function = FunctionOf(callee);
  CallGraph names{.node = "call"};
  const auto add = [&](const std::string& name, const std::string& op) -> wire::NodeDef& {
    wire::NodeDef& node = *graph.add_node();
    node.set_name(name);
    node.set_op(op);
    return node;
  };
  for (const wire::OpDef::ArgDef& arg : function.signature().input_arg()) {
    const std::string& name =
        names.arguments.emplace_back(StrCat("given_", names.arguments.size()));
    NewNode(add(name, "Placeholder")).SetType("dtype", TypeOfArgument(callee, function, arg));
  }
  wire::NodeDef& call = add(names.node, "PartitionedCall");
  *(*call.mutable_attr())["f"].mutable_func() = callee;
  for (const std::string& name : names.arguments) call.add_input(name);
  auto& types = *(*call.mutable_attr())["Tout"].mutable_list();
  for (const wire::OpDef::ArgDef& arg : function.signature().output_arg()) {
    const size_t index = names.results.size();
    wire::NodeDef& result = add(names.results.emplace_back(StrCat("returned_", index)), "Identity");
    types.add_type(TypeOfArgument(callee, function, arg));
    NewNode(result).SetType("T", types.type(static_cast<int>(index)));
    result.add_input(StrCat(names.node, ':', index));
  }
  return names;
}

std::vector<bool> UnchangedArguments(const wire::FunctionDef& function) {
  const auto nodes = NodesByName(function);
  const wire::OpDef& signature = function.signature();
  std::vector<bool> unchanged(signature.output_arg_size());
  for (int i = 0; i < std::min(signature.output_arg_size(), signature.input_arg_size()); ++i) {
    const auto returned = function.ret().find(signature.output_arg(i).name());
    if (returned == function.ret().end()) continue;
    BodyInput value(returned->second);
    for (size_t steps = 0; steps < nodes.size() && !value.output.empty(); ++steps) {
      const auto node = nodes.find(value.source);
      // A control input may be all that makes an effect happen.
      if (node == nodes.end() || node->second->op() != "Identity" ||
          node->second->input_size() != 1) {
        break;
      }
      value = BodyInput(node->second->input(0));
    }
    unchanged[i] = value.output.empty() && value.source == signature.input_arg(i).name();
  }
  return unchanged;
}

}  // namespace shoal
