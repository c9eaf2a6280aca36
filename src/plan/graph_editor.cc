#include "plan/graph_editor.h"

#include <algorithm>
#include <deque>
#include <map>

#include "kernel/composite_kernel.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

// Numbers the values of a composite node's members. Its methods give those of the node's outputs.
class MemberList {
 public:
  explicit MemberList(int64_t num_inputs) : num_values_(num_inputs) {}

  const std::vector<CompositeMember>& members() const { return members_; }

  // `node` must outlive the list.
  std::vector<int64_t> Add(const Node& node, std::vector<int64_t> operands) {
    members_.push_back({&node, std::move(operands)});
    std::vector<int64_t> outputs(node.types.outputs.size());
    for (int64_t& value : outputs) value = num_values_++;
    return outputs;
  }

  std::vector<int64_t> AddMembersOf(const Node& composite, std::vector<int64_t> values,
                                    const OpRegistry& ops) {
    const auto renumbered = [&](std::vector<int64_t> own) {
      for (int64_t& value : own) value = values[value];
      return own;
    };
    for (auto& [node, operands] : UnpackMembers(composite.attrs, ops)) {
      const std::vector<int64_t> outputs =
          Add(unpacked_.emplace_back(std::move(node)), renumbered(operands));
      values.insert(values.end(), outputs.begin(), outputs.end());
    }
    return renumbered(composite.attrs["results"].AsInts());
  }

 private:
  std::vector<CompositeMember> members_;
  std::deque<Node> unpacked_;
  int64_t num_values_;
};

}  // namespace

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
  FollowVariables();
}

void GraphEditor::FollowVariables() {
  std::vector<Endpoint> carriers;
  for (int id = 0; id < size(); ++id) {
    for (int i = 0; i < std::ssize(graph_[id].types.outputs); ++i) {
      if (graph_.TypeOf({id, i}).is_ref) carriers.push_back({id, i});
    }
  }
  while (!carriers.empty()) {
    const Endpoint carrier = carriers.back();
    carriers.pop_back();
    for (const auto [id, input] : uses_[carrier.node]) {
      if (input == Use::kControl || graph_[id].inputs[input] != carrier) continue;
      const OpRole role = graph_[id].role();
      const bool is_switched = role == OpRole::kSwitch && input == 0;
      if (role == OpRole::kIdentity) {
        if (!graph_.TypeOf({id, input}).is_ref) carriers.push_back({id, input});
      } else if ((is_switched || role == OpRole::kMerge || role == OpRole::kEnter ||
                  role == OpRole::kExit || role == OpRole::kNextIteration) &&
                 variable_passages_.insert(id).second) {
        carriers.push_back({id, 0});
        if (is_switched) carriers.push_back({id, 1});
      }
    }
  }
}

Endpoint GraphEditor::Origin(Endpoint output) const {
  while (graph_[output.node].role() == OpRole::kIdentity) {
    output = graph_[output.node].inputs[output.index];
  }
  return output;
}

Endpoint GraphEditor::OutermostOrigin(Endpoint output) const {
  output = Origin(output);
  while (graph_[output.node].role() == OpRole::kEnter)
    output = Origin(graph_[output.node].inputs[0]);
  return output;
}

bool GraphEditor::IsRefVariable(Endpoint output) const {
  const Endpoint origin = Origin(output);
  return graph_.TypeOf(origin).is_ref || variable_passages_.contains(origin.node);
}

bool GraphEditor::ReadsRefVariable(int id) const {
  return std::ranges::any_of(graph_[id].inputs,
                             [&](Endpoint input) { return IsRefVariable(input); });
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

bool GraphEditor::CanMerge(int id, int task) const {
  const Node& node = graph_[id];
  const auto is_plain = [](EdgeType type) {
    return !type.is_ref && (IsPlain(type.dtype) || type.dtype == DType::kString);
  };
  return node.task == task && !IsSpared(task) && node.role() == OpRole::kOrdinary &&
         !node.op->is_stateful && std::ranges::all_of(node.types.outputs, is_plain) &&
         std::ranges::all_of(node.inputs,
                             [&](Endpoint input) { return is_plain(graph_.TypeOf(input)); });
}

std::optional<int> GraphEditor::PrivateSource(int id, int input, std::string_view op) const {
  const int source = graph_[id].inputs[input].node;
  const int task = graph_[id].task;
  if (Is(source, op) && HasOneUse(source) && CanMerge(source, task) && CanMerge(id, task)) {
    return source;
  }
  return std::nullopt;
}

std::pair<Attrs, std::vector<Endpoint>> GraphEditor::Compose(
    std::string_view op, const std::vector<int>& members,
    const std::vector<Endpoint>& results) const {
  const std::set<int> inside(members.begin(), members.end());
  const auto source_of = [&](Endpoint input) {
    while (inside.contains(input.node) && graph_[input.node].role() == OpRole::kIdentity) {
      input = graph_[input.node].inputs[input.index];
    }
    return input;
  };
  std::map<Endpoint, int64_t> values;
  std::vector<Endpoint> inputs;
  std::vector<DType> types;
  for (const int id : members) {
    for (const Endpoint input : graph_[id].inputs) {
      if (inside.contains(input.node) || !values.try_emplace(input, values.size()).second) continue;
      inputs.push_back(input);
      types.push_back(TypeOf(input));
    }
  }
  MemberList list(std::ssize(inputs));
  for (const int id : members) {
    const Node& node = graph_[id];
    if (node.role() != OpRole::kOrdinary) continue;
    std::vector<int64_t> operands;
    operands.reserve(node.inputs.size());
    for (const Endpoint input : node.inputs) operands.push_back(values.at(source_of(input)));
    const std::vector<int64_t> outputs = Is(id, op)
                                             ? list.AddMembersOf(node, std::move(operands), ops_)
                                             : list.Add(node, std::move(operands));
    for (int i = 0; i < std::ssize(outputs); ++i) values[{id, i}] = outputs[i];
  }
  std::vector<int64_t> numbers;
  numbers.reserve(results.size());
  for (const Endpoint result : results) numbers.push_back(values.at(source_of(result)));
  return {DescribeComposite(list.members(), std::move(types), std::move(numbers)),
          std::move(inputs)};
}

void GraphEditor::Merge(int id, std::string_view op, const std::vector<int>& members) {
  std::vector<Endpoint> results(graph_[members.back()].types.outputs.size());
  for (int i = 0; i < std::ssize(results); ++i) results[i] = {members.back(), i};
  auto [attrs, inputs] = Compose(op, members, results);
  Replace(id, op, std::move(attrs), std::move(inputs));
  for (const int member : members) {
    if (member != id && graph_[member].role() == OpRole::kOrdinary) CopyControlInputs(member, id);
  }
}

void GraphEditor::MergeAll(std::string_view op, const std::vector<int>& members) {
  const std::set<int> inside(members.begin(), members.end());
  std::vector<Use> uses;
  std::set<Endpoint> taken;
  for (const int id : members) {
    for (const auto [user, input] : uses_[id]) {
      if (inside.contains(user)) continue;
      uses.push_back({user, input});
      if (input != Use::kControl) taken.insert(graph_[user].inputs[input]);
    }
  }
  const std::vector<Endpoint> results(taken.begin(), taken.end());
  auto [attrs, inputs] = Compose(op, members, results);
  const int merged = Add(op, std::move(attrs), std::move(inputs), graph_[members[0]].task);
  for (const int id : members) {
    if (graph_[id].role() == OpRole::kOrdinary) graph_[merged].name = graph_[id].name;
    for (const int source : graph_[id].control_inputs) {
      if (!inside.contains(source)) AddControlInput(merged, source);
    }
  }
  for (const auto [user, input] : uses) {
    if (input == Use::kControl) {
      std::erase_if(graph_[user].control_inputs, [&](int id) { return inside.contains(id); });
      AddControlInput(user, merged);
    } else {
      const auto result = std::ranges::lower_bound(results, graph_[user].inputs[input]);
      SetInput(user, input, {merged, static_cast<int>(result - results.begin())});
    }
  }
  // The members are no longer users of anything, for whatever is merged next.
  for (const int id : members) {
    const auto is_member = [&](Use use) { return use.node == id; };
    for (int input = 0; input < std::ssize(graph_[id].inputs); ++input) Disconnect(id, input);
    for (const int source : graph_[id].control_inputs) std::erase_if(uses_[source], is_member);
  }
}

void GraphEditor::Hoist(int id, std::string_view op, const std::vector<int>& later,
                        std::span<const int> ends, std::optional<int> spent) {
  std::set<Endpoint> taken;
  for (const int end : ends) {
    for (const auto [user, input] : uses_[end]) {
      if (input != Use::kControl) taken.insert(graph_[user].inputs[input]);
    }
  }
  std::vector<Endpoint> results(graph_[id].types.outputs.size());
  for (int i = 0; i < std::ssize(results); ++i) results[i] = {id, i};
  for (const Endpoint output : taken) {
    (spent ? results[*std::exchange(spent, std::nullopt)] : results.emplace_back()) = output;
  }
  std::vector<int> members = {id};
  members.insert(members.end(), later.begin(), later.end());
  auto [attrs, inputs] = Compose(op, members, results);
  Replace(id, op, std::move(attrs), std::move(inputs));

  const auto waits = [&](int member) { return !graph_[member].control_inputs.empty(); };
  for (int i = 0; i < std::ssize(results); ++i) {
    if (results[i].node == id) continue;
    Endpoint output = {id, i};
    if (std::ranges::any_of(later, waits)) {
      output = {Add("Identity", {{"T", TypeOf(output)}}, {output}, graph_[id].task), 0};
      for (const int member : later) CopyControlInputs(member, output.node);
    }
    Redirect(results[i], output);
  }
  for (const int end : ends) {
    for (const Use use : std::exchange(uses_[end], {})) {
      if (use.input != Use::kControl) continue;
      std::erase(graph_[use.node].control_inputs, end);
      AddControlInput(use.node, id);
      for (const int member : later) CopyControlInputs(member, use.node);
    }
  }
}

void GraphEditor::Bypass(int id) {
  const Endpoint source = graph_[id].inputs[0];
  Redirect({id, 0}, source);
  for (const Use use : std::exchange(uses_[id], {})) {
    std::erase(graph_[use.node].control_inputs, id);
    AddControlInput(use.node, source.node);
  }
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
  for (const int input : graph_[other].control_inputs) AddControlInput(id, input);
}

void GraphEditor::AddControlInput(int id, int source) {
  std::vector<int>& own = graph_[id].control_inputs;
  if (std::ranges::find(own, source) != own.end()) return;
  own.push_back(source);
  uses_[source].push_back({id, Use::kControl});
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
