#include <map>
#include <set>
#include <vector>

#include "base/errors.h"
#include "wire/messages.h"

namespace shoal {
namespace {

// The graph version of TensorFlow 1.14, whose rules our graphs follow.
constexpr int kProducerVersion = 38;
// Up to this version, a placeholder wrote an unknown shape as a scalar's.
constexpr int kLastVersionWithoutScalarPlaceholders = 21;

void ListToMessage(const AttrValue& value, wire::AttrValue::ListValue& list) {
  switch (value.kind()) {
    case AttrKind::kInts:
      return list.mutable_i()->Add(value.AsInts().begin(), value.AsInts().end());
    case AttrKind::kFloats:
      return list.mutable_f()->Add(value.AsFloats().begin(), value.AsFloats().end());
    case AttrKind::kBools:
      for (const bool flag : value.AsBools()) list.add_b(flag);
      return;
    case AttrKind::kTypes:
      for (const DType dtype : value.AsTypes()) list.add_type(ToMessage(dtype));
      return;
    case AttrKind::kStrings:
      for (const std::string& text : value.AsStrings()) list.add_s(text);
      return;
    case AttrKind::kShapes:
      for (const PartialShape& shape : value.AsShapes()) ToMessage(shape, *list.add_shape());
      return;
    default:
      for (const Tensor& tensor : value.AsTensors()) ToMessage(tensor, *list.add_tensor());
  }
}

template <typename Message>
Result<AttrValue> ConvertOne(const Message& message) {
  SHOAL_ASSIGN_OR_RETURN(auto value, FromMessage(message));
  return AttrValue(std::move(value));
}

template <typename Value, typename Element, typename List>
Result<AttrValue> ConvertEach(const List& list) {
  std::vector<Value> values;
  for (const auto& element : list) {
    SHOAL_ASSIGN_OR_RETURN(Value value, FromMessage(static_cast<Element>(element)));
    values.push_back(std::move(value));
  }
  return AttrValue(std::move(values));
}

template <typename Value, typename List>
AttrValue CopyEach(const List& list) {
  return AttrValue(std::vector<Value>(list.begin(), list.end()));
}

Status NoFunctions() { return Unimplemented("this attr cannot name a function"); }

Result<AttrValue> ListFromMessage(const wire::AttrValue::ListValue& list) {
  if (list.func_size() > 0) return NoFunctions();
  if (list.s_size() > 0) return CopyEach<std::string>(list.s());
  if (list.f_size() > 0) return CopyEach<float>(list.f());
  if (list.b_size() > 0) return CopyEach<bool>(list.b());
  if (list.type_size() > 0) return ConvertEach<DType, wire::DataType>(list.type());
  if (list.shape_size() > 0) {
    return ConvertEach<PartialShape, const wire::TensorShapeProto&>(list.shape());
  }
  if (list.tensor_size() > 0) return ConvertEach<Tensor, const wire::TensorProto&>(list.tensor());
  return CopyEach<int64_t>(list.i());
}

// Writes nodes, and adds the functions that they hold to their graph's library.
class GraphWriter {
 public:
  GraphWriter(const std::map<std::string, std::string>& imported, wire::GraphDef& graph)
      : graph_(graph) {
    for (const auto& [name, bytes] : imported) {
      taken_.insert(name);
      Parse(bytes, *graph_.mutable_library()->add_function()).ThrowIfError();
    }
  }

  void Write(const NodeDef& node, wire::NodeDef& message) {
    message.set_name(node.name);
    message.set_op(node.op);
    message.set_device(node.device);
    for (const std::string& input : node.inputs) message.add_input(input);
    for (const auto& [name, value] : node.attrs) {
      wire::AttrValue& attr = (*message.mutable_attr())[name];
      if (value.kind() == AttrKind::kFunction) {
        attr.mutable_func()->set_name(NameInLibrary(*value.AsFunction()));
      } else {
        ToMessage(value, attr);
      }
    }
  }

 private:
  std::string NameInLibrary(const FunctionDef& function) {
    if (const auto known = names_.find(&function); known != names_.end()) return known->second;
    std::string name = function.name;
    while (!taken_.insert(name).second) name = StrCat(function.name, '_', ++num_renamed_);
    wire::FunctionDef message;
    Write(function, message);
    message.mutable_signature()->set_name(name);
    *graph_.mutable_library()->add_function() = std::move(message);
    return names_[&function] = name;
  }

  void Write(const FunctionDef& function, wire::FunctionDef& message) {
    wire::OpDef& signature = *message.mutable_signature();
    // TensorFlow may otherwise merge or drop its calls.
    signature.set_is_stateful(true);
    for (const auto& [name, dtype] : function.arguments) {
      wire::OpDef::ArgDef& argument = *signature.add_input_arg();
      argument.set_name(name);
      argument.set_type(ToMessage(dtype));
    }
    for (const auto& [tensor, dtype] : function.results) {
      const std::string name = StrCat("result_", signature.output_arg_size());
      wire::OpDef::ArgDef& result = *signature.add_output_arg();
      result.set_name(name);
      result.set_type(ToMessage(dtype));
      (*message.mutable_ret())[name] = tensor;
    }
    for (const std::string& effect : function.effects) {
      const std::string name = StrCat("effect_", signature.control_output_size());
      signature.add_control_output(name);
      (*message.mutable_control_ret())[name] = effect;
    }
    for (const NodeDef& node : function.nodes) Write(node, *message.add_node_def());
  }

  wire::GraphDef& graph_;
  std::set<std::string> taken_;
  std::map<const FunctionDef*, std::string> names_;
  int num_renamed_ = 0;
};

}  // namespace

void ToMessage(const AttrValue& value, wire::AttrValue& message) {
  switch (value.kind()) {
    case AttrKind::kInt:
      return message.set_i(value.AsInt());
    case AttrKind::kFloat:
      return message.set_f(value.AsFloat());
    case AttrKind::kBool:
      return message.set_b(value.AsBool());
    case AttrKind::kType:
      return message.set_type(ToMessage(value.AsType()));
    case AttrKind::kString:
      return message.set_s(value.AsString());
    case AttrKind::kShape:
      return ToMessage(value.AsShape(), *message.mutable_shape());
    case AttrKind::kTensor:
      return ToMessage(value.AsTensor(), *message.mutable_tensor());
    case AttrKind::kFunction:
      return message.mutable_func()->set_name(value.AsFunction()->name);
    default:
      return ListToMessage(value, *message.mutable_list());
  }
}

Result<AttrValue> FromMessage(const wire::AttrValue& message) {
  switch (message.value_case()) {
    case wire::AttrValue::kI:
      return AttrValue(message.i());
    case wire::AttrValue::kF:
      return AttrValue(message.f());
    case wire::AttrValue::kB:
      return AttrValue(message.b());
    case wire::AttrValue::kS:
      return AttrValue(message.s());
    case wire::AttrValue::kType:
      return ConvertOne(message.type());
    case wire::AttrValue::kShape:
      return ConvertOne(message.shape());
    case wire::AttrValue::kTensor:
      return ConvertOne(message.tensor());
    case wire::AttrValue::kList:
    case wire::AttrValue::VALUE_NOT_SET:  // Old releases wrote an empty list this way.
      return ListFromMessage(message.list());
    default:
      return NoFunctions();
  }
}

Result<NodeDef> FromMessage(const wire::NodeDef& message, int producer) {
  NodeDef node{message.name(),
               message.op(),
               {message.input().begin(), message.input().end()},
               message.device()};
  for (const auto& [name, attr] : message.attr()) {
    Result<AttrValue> value = FromMessage(attr);
    if (value.ok()) {
      node.attrs.Set(name, *std::move(value));
      continue;
    }
    // An attr with a leading underscore is a hint, which no op needs.
    if (name.starts_with('_') && value.status().code() == Code::kUnimplemented) continue;
    return value.status().Prefixed(StrCat("attr ", name, ": "));
  }
  if (node.op == "Placeholder" && producer <= kLastVersionWithoutScalarPlaceholders) {
    const AttrValue* shape = node.attrs.Find("shape");
    if (shape != nullptr && shape->kind() == AttrKind::kShape && shape->AsShape().rank() == 0) {
      node.attrs.Set("shape", PartialShape::Unknown());
    }
  }
  return node;
}

void ToMessage(const GraphDef& graph, wire::GraphDef& message) {
  message.mutable_versions()->set_producer(kProducerVersion);
  GraphWriter writer(graph.library, message);
  for (const NodeDef& node : graph.nodes) writer.Write(node, *message.add_node());
}

Result<GraphDef> FromMessage(const wire::GraphDef& message) {
  GraphDef graph;
  graph.nodes.reserve(message.node_size());
  for (const wire::NodeDef& node : message.node()) {
    Result<NodeDef> def = FromMessage(node, message.versions().producer());
    if (!def.ok()) {
      return Status(def.status().code(),
                    StrCat("node '", node.name(), "' (", node.op(), "), ", def.status().message()),
                    node.name());
    }
    graph.nodes.push_back(*std::move(def));
  }
  return graph;
}

}  // namespace shoal
