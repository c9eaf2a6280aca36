#include "plan/merge_duplicates.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "base/bytes.h"
#include "base/str_cat.h"

namespace shoal {
namespace {

bool TouchesState(const Node& node) {
  const auto is_state = [](EdgeType type) { return type.is_ref || type.dtype == DType::kResource; };
  return node.op->is_stateful ||
         std::any_of(node.types.inputs.begin(), node.types.inputs.end(), is_state) ||
         std::any_of(node.types.outputs.begin(), node.types.outputs.end(), is_state);
}

bool AppendTensor(const Tensor& tensor, std::string& key) {
  constexpr size_t kMaxBytes = 256;
  constexpr int64_t kMaxStrings = 16;
  PutString(key, StrCat(tensor.dtype(), tensor.shape()));
  if (IsPlain(tensor.dtype()) && tensor.byte_size() <= kMaxBytes) {
    PutString(key, {tensor.data<char>(), tensor.byte_size()});
    return true;
  }
  if (tensor.dtype() != DType::kString || tensor.size() > kMaxStrings) return false;
  for (const TensorString& text : tensor.strings()) {
    if (text.size() > kMaxBytes) return false;
    PutString(key, text.view());
  }
  return true;
}

// False for the kinds of attr that are too large or too rare to be worth comparing.
bool AppendAttr(const AttrValue& value, std::string& key) {
  switch (value.kind()) {
    case AttrKind::kInt:
      PutFixed(key, value.AsInt());
      return true;
    case AttrKind::kFloat:
      PutFixed(key, value.AsFloat());
      return true;
    case AttrKind::kBool:
      PutFixed(key, value.AsBool());
      return true;
    case AttrKind::kType:
      PutFixed(key, value.AsType());
      return true;
    case AttrKind::kString:
      PutString(key, value.AsString());
      return true;
    case AttrKind::kInts:
      PutString(key, StrJoin(value.AsInts()));
      return true;
    case AttrKind::kFloats:
      PutFixed(key, value.list_size());
      for (const float each : value.AsFloats()) PutFixed(key, each);
      return true;
    case AttrKind::kTensor:
      return AppendTensor(value.AsTensor(), key);
    default:
      return false;
  }
}

// Equal for nodes that are bound to give equal values.
std::optional<std::string> KeyOf(const Node& node) {
  if ((node.role() != OpRole::kOrdinary && node.role() != OpRole::kConst) || TouchesState(node))
    return std::nullopt;
  std::string key;
  PutString(key, node.op->name);
  PutFixed(key, node.task);
  for (const AttrSchema& attr : node.op->attrs) {
    if (!AppendAttr(node.attrs[attr.name], key)) return std::nullopt;
  }
  for (const Endpoint input : node.inputs) PutFixed(key, input);
  for (const int input : node.control_inputs) PutFixed(key, input);
  return key;
}

// An identity that reads a ref is what checks the variable, and fixes when its value is sent.
bool OnlyPassesOn(const Dataflow& graph, const Node& node) {
  return node.role() == OpRole::kIdentity && node.control_inputs.empty() &&
         graph[node.inputs[0].node].task == node.task && !graph.TypeOf(node.inputs[0]).is_ref;
}

}  // namespace

void MergeDuplicates(Dataflow& graph, const std::vector<int>& order) {
  std::vector<int> twins(graph.size(), -1);
  std::vector<bool> passes_on(graph.size());
  std::unordered_map<std::string, int> first_by_key;
  for (const int id : order) {
    Node& node = graph[id];
    for (Endpoint& input : node.inputs) {
      if (twins[input.node] >= 0) input.node = twins[input.node];
      if (passes_on[input.node]) input = graph[input.node].inputs[0];
    }
    for (int& input : node.control_inputs) {
      if (twins[input] >= 0) input = twins[input];
    }
    passes_on[id] = OnlyPassesOn(graph, node);
    if (std::optional<std::string> key = KeyOf(node))
      twins[id] = first_by_key.try_emplace(*std::move(key), id).first->second;
  }
}

}  // namespace shoal
