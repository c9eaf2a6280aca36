#include "shoal/variable.h"

#include <algorithm>

#include "builder/core/growing.h"
#include "builder/core/initial_value.h"
#include "builder/core/scopes.h"
#include "builder/flow/region.h"
#include "ops/builtin_ops.h"
#include "shoal/control_flow.h"
#include "shoal/embedding_variable.h"
#include "shoal/ops.h"

namespace shoal {
namespace {

using builder::NodeOf;
using builder::Refuse;
using detail::VariableState;

VariableState& Checked(VariableState* state) {
  if (state == nullptr) Refuse("a null Variable was used");
  return *state;
}

Output ReadResource(const Output& handle, DType dtype, std::string_view name = {}) {
  return ops::Apply("ReadVariableOp", {handle}, {{"dtype", dtype}}, name);
}

// Asks for the device of `handle`, whatever the scopes say.
std::pair<Scope, Scope> AtDeviceOf(const Output& handle) {
  Scope cleared = handle.graph().ColocateWith({}, true);
  // A pair destroys its second member first.
  return {std::move(cleared), handle.graph().Device(handle.op().device())};
}

// The current name scope, without its slash.
std::string ScopeName(const Graph& graph) {
  std::string name = graph.name_scope();
  name.pop_back();
  return name;
}

void CheckInitialValue(const std::string& name, const Output& value,
                       const VariableOptions& options) {
  if (NodeOf(value).region != nullptr) {
    Refuse("the initial value of variable '", name,
           "' is from inside a loop or a branch; give a function that builds it instead");
  }
  if (options.dtype != DType::kInvalid && value.dtype() != options.dtype) {
    Refuse("variable '", name, "' is ", options.dtype, ", but its initial value is ",
           value.dtype());
  }
  if (options.validate_shape && !options.use_resource && !value.shape().IsFullyKnown()) {
    Refuse("the initial value of variable '", name, "' must have a known shape, not ",
           value.shape());
  }
}

Variable Build(const Graph& graph, const std::function<Output()>& make_value, bool value_is_beside,
               const VariableOptions& options) {
  const Scope outside = graph.InitScope();
  const Scope named = graph.NameScope(options.name.empty() ? "Variable" : options.name);
  const std::string whole_name = graph.name_scope();
  const std::string name = ScopeName(graph);
  Output value;
  if (value_is_beside) {
    const Scope beside = builder::ColocateWithName(graph.state(), name);
    const Scope under = graph.NameScope("Initializer");
    value = make_value();
  } else {
    value = make_value();
  }
  CheckInitialValue(name, value, options);

  Attrs attrs = {{"dtype", value.dtype()},
                 {"shape", options.validate_shape ? value.shape() : PartialShape::Unknown()}};
  if (options.use_resource) attrs.Set("shared_name", name);
  const Output handle =
      graph.AddOp(options.use_resource ? "VarHandleOp" : "VariableV2", {}, attrs, whole_name)
          .output();
  value = builder::ReadingInitializedValues(value, name);
  if (options.use_resource) {
    const Scope beside = builder::PlaceLike(handle.op());
    ops::Apply("VarIsInitializedOp", {handle}, {}, "IsInitialized/VarIsInitializedOp");
    const Operation assign = ops::AddOp("AssignVariableOp", {handle, value}, {}, "Assign");
    return Variable::FromNodes(handle, assign,
                               ReadResource(handle, value.dtype(), "Read/ReadVariableOp"), value,
                               options.trainable);
  }
  const Operation assign =
      ops::AddOp("Assign", {handle, value}, {{"validate_shape", options.validate_shape}});
  const bool is_cached = !options.caching_device.empty();
  const Scope beside = graph.ColocateWith(is_cached ? Operation() : handle.op(), is_cached);
  const Scope cache = graph.Device(options.caching_device);
  return Variable::FromNodes(handle, assign, ops::Identity(handle, "read"), value,
                             options.trainable);
}

// A ref variable's snapshot is its cache.
void AddCache(VariableState& variable, const VariableOptions& options) {
  if (options.caching_device.empty() || !options.use_resource) return;
  const Graph graph = variable.handle.graph();
  const Scope outside = graph.InitScope();
  const Scope named = graph.NameScope(variable.handle.op().name() + "/Read/");
  const Scope cleared = graph.ColocateWith({}, true);
  const Scope cache = graph.Device(options.caching_device);
  variable.cached = ops::Identity(variable.snapshot);
}

std::function<Output()> WholeValue(const Graph& graph, const Shape& shape,
                                   const Initializer& initializer, DType dtype) {
  return [=] {
    const Output value = initializer({graph, dtype == DType::kInvalid ? DType::kFloat32 : dtype,
                                      shape, shape, std::vector<int64_t>(shape.rank())});
    value.set_shape(shape);
    return value;
  };
}

std::string ResourceCounterpart(std::string_view op) {
  constexpr std::string_view kOwn = "Shoal";
  if (op.starts_with(kOwn)) return StrCat(kOwn, "Resource", op.substr(kOwn.size()));
  return op.starts_with("Assign") ? StrCat(op, "VariableOp") : StrCat("Resource", op);
}

void RequireWhole(const Variable& variable) {
  if (!variable.is_growing()) return;
  Refuse(
      "'", variable.name(),
      "' is an embedding variable, which has no value as a whole: look its rows up by their keys");
}

// Fits the operands of the update `op` to a growing table.
void PrepareUpdateOfKeys(const Variable& table, const OpSchema& op, std::vector<Input>& operands) {
  const auto indices = std::ranges::find(op.inputs, "indices", &ArgSchema::name);
  const auto position = static_cast<size_t>(indices - op.inputs.begin());
  if (indices == op.inputs.end() || position >= operands.size() ||
      op.name.starts_with("ResourceScatterNd")) {
    Refuse("'", table.name(),
           "' is an embedding variable, so only rows of it can be updated, which ", op.name,
           " does not do");
  }
  Input& keys = operands[position];
  keys = ops::Constant(table.graph(), keys, keys.adapts() ? DType::kInt64 : DType::kInvalid);
  operands[0] = builder::HandleForUpdate(table, keys.output());
}

// Empty unless the slots of all the parts add up to one tensor.
std::optional<VariableSlice> SliceOfSlot(const Variable& primary, const Variable& slot) {
  const VariableSlice* part = primary.slice();
  if (part == nullptr || !slot.shape().IsFullyKnown()) return std::nullopt;
  const Shape shape = slot.shape().ToShape();
  if (shape.rank() == 0) return std::nullopt;
  VariableSlice slice = {WholeSlotName(primary, slot.name()), shape,
                         std::vector<int64_t>(shape.rank()), shape};
  for (int axis = 0; axis < part->shape.rank(); ++axis) {
    if (part->shape.dim(axis) == part->full_shape.dim(axis)) continue;
    if (axis >= shape.rank() || shape.dim(axis) != part->shape.dim(axis)) return std::nullopt;
    slice.full_shape.set_dim(axis, part->full_shape.dim(axis));
    slice.offset[axis] = part->offset[axis];
  }
  return slice;
}

}  // namespace

Variable::Variable(const Graph& graph, const Input& initial_value, const VariableOptions& options)
    : Variable(Build(
          graph,
          [&] { return ops::Constant(graph, initial_value, options.dtype, "initial_value"); },
          options.use_resource, options)) {
  AddCache(*state_, options);
}

Variable::Variable(const Graph& graph, const std::function<Output()>& initial_value,
                   const VariableOptions& options)
    : Variable(Build(graph, initial_value, true, options)) {
  AddCache(*state_, options);
}

Variable::Variable(const Graph& graph, const Shape& shape, const Initializer& initializer,
                   const VariableOptions& options)
    : Variable(graph, WholeValue(graph, shape, initializer, options.dtype), options) {}

Variable Variable::FromNodes(Output handle, Operation initializer, Output snapshot,
                             Output initial_value, bool trainable) {
  detail::NodeState& node = NodeOf(handle);
  if (!handle.is_ref() && handle.dtype() != DType::kResource) {
    builder::RefuseType(builder::Describe(node), " is not a variable");
  }
  auto state = std::make_unique<VariableState>(VariableState{.handle = handle,
                                                             .initializer = initializer,
                                                             .initial_value = initial_value,
                                                             .snapshot = snapshot,
                                                             .dtype = snapshot.dtype(),
                                                             .trainable = trainable});
  const std::lock_guard lock(node.graph->mutex);
  if (node.variable) return node.variable;
  node.variable.state_ = node.graph->variable_states.emplace_back(std::move(state)).get();
  return node.graph->variables.emplace_back(node.variable);
}

Output Variable::handle() const { return Checked(state_).handle; }
DType Variable::dtype() const { return Checked(state_).dtype; }
bool Variable::is_resource() const { return !handle().is_ref(); }
bool Variable::is_growing() const { return builder::IsGrowing(handle()); }
bool Variable::trainable() const { return Checked(state_).trainable; }
Operation Variable::initializer() const { return Checked(state_).initializer; }
Output Variable::initial_value() const { return Checked(state_).initial_value; }
Output Variable::snapshot() const { return Checked(state_).snapshot; }
PartialShape Variable::shape() const { return snapshot().shape(); }
Variable Variable::primary() const { return Checked(state_).primary; }

void Variable::set_initializer(Operation initializer, Output initial_value) const {
  const std::lock_guard lock(NodeOf(handle()).graph->mutex);
  state_->initializer = initializer;
  state_->initial_value = initial_value;
}

void Variable::set_shape(const PartialShape& shape) const {
  snapshot().set_shape(shape);
  if (!is_resource()) return handle().set_shape(shape);
  const PartialShape merged = snapshot().shape();
  const std::lock_guard lock(NodeOf(handle()).graph->mutex);
  builder::StateOf(handle()).handle_shapes = {merged};
}

const VariableSlice* Variable::slice() const {
  return Checked(state_).slice ? &*state_->slice : nullptr;
}
void Variable::set_slice(VariableSlice slice) const { Checked(state_).slice = std::move(slice); }

Output Variable::value() const {
  if (!is_resource()) return snapshot();
  RequireWhole(*this);
  if (state_->cached) return state_->cached;
  const auto beside = AtDeviceOf(handle());
  return ReadResource(handle(), dtype());
}

Output Variable::Read() const {
  if (!is_resource()) return ops::Identity(handle(), "read");
  RequireWhole(*this);
  Output value;
  {
    const auto beside = AtDeviceOf(handle());
    const Scope named = graph().NameScope("Read");
    value = ReadResource(handle(), dtype());
  }
  return ops::Identity(value);
}

Output Variable::SparseRead(const Input& indices, std::string_view name) const {
  const Scope beside = graph().ColocateWith(op(), true);
  if (!is_resource()) return ops::Gather(value(), indices, 0, name);
  return ops::Apply("ResourceGather", {handle(), indices}, {{"dtype", dtype()}},
                    name.empty() ? "Gather" : name);
}

Output Variable::IsInitialized() const {
  return ops::Apply(is_resource() ? "VarIsInitializedOp" : "IsVariableInitialized", {handle()});
}

Output Variable::InitializedValue() const {
  RequireWhole(*this);
  if (!initial_value()) Refuse("variable '", name(), "' was imported without its initial value");
  const Scope outside = graph().InitScope();
  const Scope beside = builder::PlaceLike(op());
  return Cond(
      IsInitialized(), [&] { return Read(); }, [&] { return initial_value(); });
}

Operation Variable::Update(std::string_view op, std::vector<Input> operands, Attrs attrs,
                           std::string_view name) const {
  operands.insert(operands.begin(), handle());
  if (!is_resource()) return ops::AddOp(op, operands, std::move(attrs), name);
  const std::string counterpart = ResourceCounterpart(op);
  if (const OpSchema* schema = BuiltinOps().Find(counterpart)) {
    attrs.Set(schema->FindAttr("dtype") != nullptr ? "dtype" : "T", dtype());
    // Resources are always locked, and may change their shape.
    for (const char* attr : {"use_locking", "validate_shape"}) {
      if (schema->FindAttr(attr) == nullptr) attrs.Erase(attr);
    }
    if (is_growing()) PrepareUpdateOfKeys(*this, *schema, operands);
  }
  return ops::AddOp(counterpart, operands, std::move(attrs), name);
}

Output Variable::ValueAfter(const Operation& update) const {
  if (!is_resource()) return update.output();
  const auto beside = AtDeviceOf(handle());
  const Scope after = graph().ControlDependencies({update});
  if (is_growing()) return EmbeddingVariable({*this}).RowCount();
  return ReadResource(handle(), dtype());
}

Output Variable::Assign(const Input& value, std::string_view name) const {
  return ValueAfter(Update("Assign", {value}, {}, name));
}
Output Variable::AssignAdd(const Input& delta, std::string_view name) const {
  return ValueAfter(Update("AssignAdd", {delta}, {}, name));
}
Output Variable::AssignSub(const Input& delta, std::string_view name) const {
  return ValueAfter(Update("AssignSub", {delta}, {}, name));
}
Output Variable::ScatterUpdate(const Input& indices, const Input& rows,
                               std::string_view name) const {
  return ValueAfter(Update("ScatterUpdate", {indices, rows}, {}, name));
}
Output Variable::ScatterAdd(const Input& indices, const Input& rows, std::string_view name) const {
  return ValueAfter(Update("ScatterAdd", {indices, rows}, {}, name));
}
Output Variable::ScatterSub(const Input& indices, const Input& rows, std::string_view name) const {
  return ValueAfter(Update("ScatterSub", {indices, rows}, {}, name));
}

std::vector<Variable> GlobalVariables(const Graph& graph) {
  const std::lock_guard lock(graph.state().mutex);
  return graph.state().variables;
}

std::vector<Variable> TrainableVariables(const Graph& graph) {
  std::vector<Variable> variables = GlobalVariables(graph);
  std::erase_if(variables, [](const Variable& variable) { return !variable.trainable(); });
  return variables;
}

Operation VariablesInitializer(const Graph& graph, const std::vector<Variable>& variables,
                               std::string_view name) {
  std::vector<Operation> initializers;
  initializers.reserve(variables.size());
  for (const Variable& variable : variables) initializers.push_back(variable.initializer());
  return ops::Group(graph, initializers, name);
}

Operation GlobalVariablesInitializer(const Graph& graph) {
  return VariablesInitializer(graph, GlobalVariables(graph));
}

void SetVariableGetter(const Graph& graph, VariableGetter getter) {
  auto shared = getter ? std::make_shared<const VariableGetter>(std::move(getter)) : nullptr;
  // The old one is destroyed after the lock is released.
  const std::lock_guard lock(graph.state().mutex);
  graph.state().variable_getter.swap(shared);
}

void SetSlotObserver(const Graph& graph, std::function<void(const Variable&)> observer) {
  auto shared = std::make_shared<const decltype(observer)>(std::move(observer));
  const std::lock_guard lock(graph.state().mutex);
  graph.state().slot_observer.swap(shared);
}

Variable GetVariable(const Graph& graph, const PartialShape& shape, const Initializer& initializer,
                     const VariableOptions& options) {
  std::unique_lock lock(graph.state().mutex);
  const std::shared_ptr<const VariableGetter> getter = graph.state().variable_getter;
  lock.unlock();
  if (getter != nullptr) return (*getter)(shape, initializer, options);
  const Scope at_root = graph.NameScope("");
  if (shape.IsFullyKnown()) return {graph, shape.ToShape(), initializer, options};
  return {graph, [&] { return initializer({.graph = graph, .dtype = options.dtype}); }, options};
}

Variable CreateSlot(const Variable& primary, std::string_view name, const Initializer& initializer,
                    DType dtype, const std::optional<PartialShape>& shape) {
  if (primary.is_growing() && (!shape || *shape == PartialShape{primary.shape().dim(1)})) {
    if (dtype != DType::kInvalid && dtype != primary.dtype()) {
      builder::RefuseType("a slot of '", primary.name(), "' must be ", primary.dtype(), ", not ",
                          dtype);
    }
    const Variable slot = builder::AddSlotToRows(primary, name, initializer);
    Checked(slot.state_).primary = primary;
    return slot;
  }
  const Graph graph = primary.graph();
  const PartialShape slot_shape = shape.value_or(primary.shape());
  const VariableOptions options = {.name = StrCat(primary.name(), '/', name),
                                   .dtype = dtype == DType::kInvalid ? primary.dtype() : dtype,
                                   .trainable = false,
                                   .use_resource = primary.is_resource(),
                                   .validate_shape = slot_shape.IsFullyKnown()};
  const Initializer spread_over_primary = [=](const InitialValueSpec&) {
    return ops::BroadcastTo(initializer({.graph = graph, .dtype = options.dtype}),
                            ops::ShapeOf(primary.InitializedValue()));
  };
  const bool spreads = !shape && !slot_shape.IsFullyKnown();
  const Scope beside = graph.ColocateWith(primary.op(), true);
  const Variable slot =
      GetVariable(graph, slot_shape, spreads ? spread_over_primary : initializer, options);
  Checked(slot.state_).primary = primary;
  if (auto slice = SliceOfSlot(primary, slot)) slot.set_slice(*std::move(slice));
  return slot;
}

std::string WholeSlotName(const Variable& part, std::string_view slot_name) {
  if (part.slice() == nullptr) Refuse("variable '", part.name(), "' is not a part of another");
  // TensorFlow's checkpoints drop as many characters as the part's name has, even if the slot's
  // name has gained a scope in front. Each part's slot then has a key of its own: "s/s/w/part_1/m"
  // is saved as "s/w/1/m".
  slot_name.remove_prefix(std::min(slot_name.size(), part.name().size() + 1));
  return StrCat(part.slice()->full_name, '/', slot_name);
}

}  // namespace shoal
