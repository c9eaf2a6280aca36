#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/errors.h"
#include "builder/core/scopes.h"
#include "shoal/ops.h"
#include "shoal/optimizers.h"

namespace shoal {

struct detail::OptimizerState {
  // The address of a slot's variable's node, or of a scalar's graph, and the name.
  using Key = std::pair<const void*, std::string>;

  Variable Find(const void* owner, std::string_view name) const {
    const auto found = variables.find({owner, std::string(name)});
    return found == variables.end() ? Variable() : found->second;
  }

  void Add(const void* owner, std::string_view name, const Variable& variable) {
    const Graph graph = variable.graph();
    if (std::find(graphs.begin(), graphs.end(), graph) == graphs.end()) graphs.push_back(graph);
    variables[{owner, std::string(name)}] = variable;
  }

  std::map<Key, Variable> variables;
  std::set<std::string> slot_names;
  std::vector<Graph> graphs;  // Kept alive, so that no key's address is ever used again.
};

namespace {

// The step that the updates of growing tables record. Null if there is no such table or no step.
Output StepForTables(const std::vector<Variable>& variables, Variable global_step) {
  if (std::ranges::none_of(variables, &Variable::is_growing)) return {};
  const Graph graph = variables.front().graph();
  if (const Operation named = graph.FindOperation("global_step"); named && !global_step) {
    global_step = builder::NodeOf(named).variable;
  }
  if (!global_step || !global_step.shape().CouldBe({})) return {};
  const Scope beside = graph.ColocateWith(global_step.op(), true);
  return ops::Cast(global_step.Read(), DType::kInt64);
}

}  // namespace

std::vector<VariableGradient> ComputeGradients(const Output& loss,
                                               std::vector<Variable> variables) {
  if (variables.empty()) variables = TrainableVariables(loss.graph());
  if (variables.empty()) throw Error(InvalidArgument("No variables to optimize."));
  std::vector<Output> handles;
  handles.reserve(variables.size());
  for (const Variable& variable : variables) handles.push_back(variable.handle());
  // Gated, or an update could change a ref variable that another gradient has yet to read.
  const std::vector<Gradient> gradients = Gradients({loss}, handles, {.gate_gradients = true});
  std::vector<VariableGradient> pairs;
  pairs.reserve(variables.size());
  for (size_t i = 0; i < variables.size(); ++i) pairs.push_back({gradients[i], variables[i]});
  return pairs;
}

IndexedSlices SumRepeatedRows(const IndexedSlices& slices) {
  const Operation unique = ops::AddOp("Unique", {slices.indices});
  const Output rows = unique.output(0);
  return {ops::UnsortedSegmentSum(slices.values, unique.output(1), ops::NumElements(rows)), rows,
          slices.dense_shape};
}

Optimizer::Optimizer(std::string name)
    : name_(std::move(name)), state_(std::make_shared<detail::OptimizerState>()) {
  if (name_.empty()) throw Error(InvalidArgument("An optimizer needs a name"));
}

Optimizer::~Optimizer() = default;

Operation Optimizer::Minimize(const Output& loss, const Variable& global_step) {
  return ApplyGradients(ComputeGradients(loss), global_step);
}

Operation Optimizer::ApplyGradients(const std::vector<VariableGradient>& gradients,
                                    const Variable& global_step, std::string_view name) {
  std::vector<Variable> variables;
  for (const auto& [gradient, variable] : gradients) {
    if (gradient) variables.push_back(variable);
  }
  if (variables.empty()) {
    std::string names;
    for (const VariableGradient& pair : gradients) names += " '" + pair.variable.name() + "'";
    throw Error(InvalidArgument("No gradients provided for any variable: does the loss depend on",
                                names.empty() ? " any" : names, ", by ops that have gradients?"));
  }

  const Graph graph = variables.front().graph();
  {
    const Scope outside = graph.InitScope();
    CreateState(variables);
  }
  const Scope named = graph.NameScope(name.empty() ? name_ : name);
  const std::string whole_name = graph.name_scope();
  Prepare();
  const Output step = StepForTables(variables, global_step);
  std::vector<Operation> updates;
  for (const auto& [gradient, variable] : gradients) {
    if (!gradient) continue;
    const Scope update_named = graph.NameScope("update_" + variable.name());
    const Scope beside = graph.ColocateWith(variable.op());
    if (variable.is_growing() && !gradient.is_sparse()) {
      builder::Refuse("the gradient of the embedding variable '", variable.name(),
                      "' must be rows and their keys, not a dense tensor");
    }
    Output& recorded = builder::NodeOf(variable.op()).update_step = step;
    const absl::Cleanup forget = [&] { recorded = {}; };
    updates.push_back(Update(gradient, variable));
  }
  if (!global_step) return Finish(updates, whole_name);

  const Scope after = graph.ControlDependencies({Finish(updates, "update")});
  const Scope beside = graph.ColocateWith(global_step.op());
  return global_step.Update("AssignAdd", {ops::Constant(graph, 1, global_step.dtype(), "value")},
                            {}, whole_name);
}

void Optimizer::CreateState(const std::vector<Variable>& /*variables*/) {}

void Optimizer::Prepare() {}

Operation Optimizer::Update(const Gradient& gradient, const Variable& variable) {
  return gradient.is_sparse() ? UpdateRows(SumRepeatedRows(gradient.slices()), variable)
                              : UpdateDense(gradient.values(), variable);
}

Operation Optimizer::UpdateDense(const Output& /*gradient*/, const Variable& variable) {
  throw Error(Unimplemented(name_, " has no rule for the gradient of '", variable.name(), "'"));
}

Operation Optimizer::UpdateRows(const IndexedSlices& /*gradient*/, const Variable& variable) {
  throw Error(
      Unimplemented(name_, " has no rule for the sparse gradient of '", variable.name(), "'"));
}

Operation Optimizer::Finish(const std::vector<Operation>& updates, const std::string& name) {
  return ops::Group(updates.at(0).graph(), updates, name);
}

Variable Optimizer::FindSlot(const Variable& variable, std::string_view slot) const {
  return state_->Find(variable.op().state(), slot);
}

Variable Optimizer::FindScalar(const Graph& graph, std::string_view scalar) const {
  return state_->Find(&graph.state(), scalar);
}

Variable Optimizer::MakeSlot(const Variable& variable, std::string_view slot,
                             const Initializer& initializer, std::string_view node_name,
                             DType dtype) {
  if (const Variable found = FindSlot(variable, slot)) return found;
  const Variable made =
      CreateSlot(variable, node_name.empty() ? name_ : node_name, initializer, dtype);
  AddSlot(variable, slot, made);
  return made;
}

Variable Optimizer::MakeScalar(const Variable& beside, std::string_view scalar,
                               const Input& first_value) {
  const Graph graph = beside.graph();
  if (const Variable found = FindScalar(graph, scalar)) return found;
  const Scope colocated = graph.ColocateWith(beside.op());
  const DType dtype = first_value.adapts() ? DType::kFloat32 : first_value.dtype();
  const Variable made =
      GetVariable(graph, PartialShape(),
                  [&](const InitialValueSpec&) { return ops::Constant(graph, first_value, dtype); },
                  {.name = std::string(scalar),
                   .dtype = dtype,
                   .trainable = false,
                   .use_resource = beside.is_resource()});
  AddScalar(scalar, made);
  return made;
}

void Optimizer::AddSlot(const Variable& variable, std::string_view slot, const Variable& state) {
  state_->slot_names.emplace(slot);
  state_->Add(variable.op().state(), slot, state);
}

void Optimizer::AddScalar(std::string_view scalar, const Variable& state) {
  state_->Add(&state.graph().state(), scalar, state);
}

std::vector<std::string> Optimizer::SlotNames() const {
  return {state_->slot_names.begin(), state_->slot_names.end()};
}

std::vector<Variable> Optimizer::StateVariables(const Graph& graph) const {
  std::vector<Variable> variables;
  for (const auto& [key, variable] : state_->variables) {
    if (variable.graph() == graph) variables.push_back(variable);
  }
  std::sort(variables.begin(), variables.end(),
            [](const Variable& a, const Variable& b) { return a.name() < b.name(); });
  return variables;
}

Variable Optimizer::Slot(const Variable& variable, std::string_view slot) const {
  if (const Variable found = FindSlot(variable, slot)) return found;
  throw Error(FailedPrecondition(name_, " has no slot '", slot, "' for '", variable.name(), "'"));
}

Variable Optimizer::Scalar(const Graph& graph, std::string_view scalar) const {
  if (const Variable found = FindScalar(graph, scalar)) return found;
  throw Error(FailedPrecondition(name_, " has no variable '", scalar, "' in this graph"));
}

Output Optimizer::Setting(const Input& value, const Variable& variable) {
  // A number becomes a constant of each update's own, which never has to travel.
  const DType dtype = variable.dtype();
  return ops::Cast(ops::Constant(variable.graph(), value, value.adapts() ? dtype : DType::kInvalid),
                   dtype);
}

}  // namespace shoal
