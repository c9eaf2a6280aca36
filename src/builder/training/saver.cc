#include "shoal/saver.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "base/errors.h"
#include "base/random.h"
#include "builder/core/growing.h"
#include "builder/core/state.h"
#include "builder/training/row_moves.h"
#include "builder/training/table_saving.h"
#include "graph/device_name.h"
#include "shoal/ops.h"
#include "storage/checkpoint/slice.h"

namespace shoal {
namespace {

using Variables = std::span<const NamedVariable>;
// What one device saves.
struct SavedShard {
  std::vector<NamedVariable> variables;
  std::vector<NamedTable> tables;
  std::vector<builder::SavedColumns> growing;
};
// By the device that does their reading and writing.
using Shards = std::map<std::string, SavedShard>;

std::string SliceText(const VariableSlice* slice) {
  if (slice == nullptr || slice->full_shape.rank() == 0) return "";
  SliceSpec spec = {slice->full_shape};
  for (int axis = 0; axis < slice->shape.rank(); ++axis) {
    spec.region.push_back({slice->offset.at(axis), slice->shape.dim(axis)});
  }
  return ToString(spec);
}

std::string CpuBeside(const Operation& op) {
  DeviceName device = DeviceName::Parse(op.device()).ValueOrThrow();
  device.type = "CPU";
  device.index = 0;
  return ToString(device);
}

void CheckDistinct(const Graph& graph, Variables sorted) {
  std::unordered_set<Operation> seen;
  for (size_t i = 0; i < sorted.size(); ++i) {
    const std::string& name = sorted[i].name;
    const Variable& variable = sorted[i].variable;
    if (variable.graph() != graph) {
      throw Error(InvalidArgument("variable '", variable.name(), "' is in another graph"));
    }
    if (!seen.insert(variable.op()).second) {
      throw Error(InvalidArgument("variable '", variable.name(), "' is listed twice"));
    }
    if (i > 0 && name == sorted[i - 1].name &&
        (sorted[i].slice() == nullptr || sorted[i - 1].slice() == nullptr)) {
      throw Error(InvalidArgument("At least two variables have the same name: ", name));
    }
  }
}

void CheckDistinct(std::span<const NamedTable> tables) {
  std::unordered_set<std::string_view> names;
  for (const NamedTable& table : tables) {
    if (names.insert(table.name).second) continue;
    throw Error(InvalidArgument("At least two tables have the same name: ", table.name));
  }
}

std::vector<DType> TypesOfTable(const NamedTable& table) {
  const Attrs attrs = table.handle.op().attrs();
  return {attrs["key_dtype"].AsType(), attrs["value_dtype"].AsType()};
}

// The inputs with which SaveV2 and RestoreV2 begin.
std::vector<Input> Describe(const Input& prefix, Variables variables,
                            std::span<const NamedTable> tables = {}) {
  std::vector<std::string> names;
  std::vector<std::string> slices;
  for (const NamedVariable& named : variables) {
    names.push_back(named.name);
    slices.push_back(SliceText(named.slice()));
  }
  for (const NamedTable& table : tables) {
    names.insert(names.end(), {table.name + "-keys", table.name + "-values"});
  }
  slices.resize(names.size());
  return {prefix, Tensor::Vector<std::string>(names), Tensor::Vector<std::string>(slices)};
}

// Its keys and its values.
std::vector<Output> ExportTable(const Graph& graph, const NamedTable& table) {
  const Scope beside = graph.ColocateWith(table.handle.op());
  const std::vector<DType> types = TypesOfTable(table);
  return graph
      .AddOp("LookupTableExportV2", {table.handle}, {{"Tkeys", types[0]}, {"Tvalues", types[1]}})
      .outputs();
}

// For the variables and the look-up tables.
Operation SaveTensors(const Output& prefix, const SavedShard& shard) {
  std::vector<Input> inputs = Describe(prefix, shard.variables, shard.tables);
  for (const NamedVariable& named : shard.variables) {
    const Variable& variable = named.variable;
    // Not the snapshot, which may be cached on another task.
    inputs.emplace_back(variable.is_resource() ? variable.Read() : variable.handle());
  }
  for (const NamedTable& table : shard.tables) {
    std::ranges::copy(ExportTable(prefix.graph(), table), std::back_inserter(inputs));
  }
  return prefix.graph().AddOp("SaveV2", inputs);
}

// An op that writes a checkpoint with one data file, and its device.
struct ShardWriter {
  // Gives `prefix` once the file is written there.
  Output Write(const Output& prefix) const {
    return ops::After({build(prefix)}, prefix, "control_dependency");
  }

  std::string device;
  std::function<Operation(const Output& prefix)> build;
};

Output WriteShards(const Output& prefix, const std::vector<ShardWriter>& writers) {
  const Graph graph = prefix.graph();
  // Unique, so that no merge takes up a shard that another process wrote, or left behind.
  const Output staged = ops::Apply("StringJoin", {prefix, StrCat("_temp_", RandomId(), "/part")});
  const Output count =
      ops::Constant(graph, static_cast<int32_t>(writers.size()), DType::kInt32, "num_shards");
  std::vector<Input> written;
  std::vector<std::string> devices;
  for (const ShardWriter& writer : writers) {
    const Scope on_device = graph.Device(writer.device);
    const Output shard =
        ops::Apply("ShardedFilename", {staged, static_cast<int32_t>(written.size()), count});
    written.emplace_back(writer.Write(shard));
    devices.push_back(shard.op().device());
  }
  const Scope on_last_device = graph.Device(writers.back().device);
  const Operation merge = graph.AddOp("MergeV2Checkpoints", {ops::Stack(written), prefix});
  merge.SetAttr("_shard_devices", devices);
  return ops::After({merge}, prefix, "Identity");
}

// The inputs that stand for the shard's state, after `first`. They are never read.
std::vector<Input> WithState(std::vector<Input> first, const SavedShard& shard) {
  for (const NamedVariable& named : shard.variables) first.emplace_back(named.variable.handle());
  for (const builder::SavedColumns& growing : shard.growing) {
    for (const Variable& column : growing.columns) first.emplace_back(column.handle());
  }
  return first;
}

// A look-up table keeps no record of its changes, so each delta has all of it.
Operation SaveChanges(const Output& marks, const Output& prefix, const SavedShard& shard,
                      const std::string& reader) {
  std::vector<Input> inputs = WithState({marks, prefix}, shard);
  std::vector<std::string> names;
  std::vector<std::string> slices;
  for (const NamedVariable& named : shard.variables) {
    names.push_back(named.name);
    slices.push_back(SliceText(named.slice()));
  }
  for (const builder::SavedColumns& growing : shard.growing) {
    std::ranges::copy(growing.NamesInPart(), std::back_inserter(names));
  }
  for (const NamedTable& table : shard.tables) {
    names.insert(names.end(), {table.name + "-keys", table.name + "-values"});
    std::ranges::copy(ExportTable(prefix.graph(), table), std::back_inserter(inputs));
  }
  slices.resize(names.size());
  return ops::AddOp("ShoalSaveChanges", inputs,
                    {{"reader", reader}, {"names", names}, {"slices", slices}});
}

Operation Read(const Graph& graph, const Input& prefix, Variables variables) {
  std::vector<DType> dtypes;
  for (const NamedVariable& named : variables) dtypes.push_back(named.variable.dtype());
  return graph.AddOp("RestoreV2", Describe(prefix, variables), {{"dtypes", dtypes}});
}

// The nodes bear the variable's name, so that their errors do.
Operation Assign(const Graph& graph, const Variable& variable, Output value, bool reshape) {
  const Scope beside = graph.ColocateWith(variable.op());
  const bool has_shape = variable.shape().IsFullyKnown();
  if (reshape && has_shape) value = ops::Reshape(value, variable.shape().ToShape());
  if (!variable.is_resource()) {
    return graph.AddOp("Assign", {variable.handle(), value},
                       {{"validate_shape", has_shape && !reshape}}, variable.name() + "/Assign");
  }
  // Assigning to a resource checks no shape, and a first value has none to be compared with.
  if (variable.shape().has_rank() && !value.shape().IsFullyKnown()) {
    value = ops::Apply("EnsureShape", {value}, {{"shape", variable.shape()}},
                       variable.name() + "/EnsureShape");
  }
  return graph.AddOp("AssignVariableOp", {variable.handle(), value}, {},
                     variable.name() + "/Assign");
}

Operation RestoreTable(const Graph& graph, const Output& prefix, const NamedTable& table) {
  const Operation read = graph.AddOp("RestoreV2", Describe(prefix, {}, {&table, 1}),
                                     {{"dtypes", TypesOfTable(table)}});
  const Scope beside = graph.ColocateWith(table.handle.op());
  return graph.AddOp("LookupTableImportV2", {table.handle, read.output(0), read.output(1)});
}

std::vector<Operation> Restore(const Graph& graph, const Output& prefix, const SavedShard& shard,
                               const SaverOptions& options) {
  const Variables variables = shard.variables;
  const size_t batch = options.restore_sequentially ? 1 : variables.size();
  std::vector<Operation> assigned;
  for (size_t first = 0; first < variables.size(); first += batch) {
    Scope in_turn = first > 0 ? graph.ControlDependencies({assigned.back()}) : Scope();
    const Operation read = Read(graph, prefix, variables.subspan(first, batch));
    in_turn.Exit();
    for (int i = 0; i < read.num_outputs(); ++i) {
      assigned.push_back(
          Assign(graph, variables[first + i].variable, read.output(i), options.reshape));
    }
  }
  for (const NamedTable& table : shard.tables) {
    assigned.push_back(RestoreTable(graph, prefix, table));
  }
  for (const builder::SavedColumns& columns : shard.growing) {
    assigned.push_back(builder::RestoreShard(prefix, columns));
  }
  return assigned;
}

// Without `sharded`, all but the growing tables are under the empty device.
Shards SortIntoShards(const Graph& graph, const std::vector<NamedVariable>& variables,
                      const std::vector<NamedTable>& tables, bool sharded) {
  if (variables.empty() && tables.empty()) throw Error(InvalidArgument("No variables to save"));
  CheckDistinct(tables);
  std::vector<NamedVariable> sorted;
  std::vector<NamedVariable> growing;
  for (const NamedVariable& entry : variables) {
    (entry.variable.is_growing() ? growing : sorted).push_back(entry);
  }
  std::stable_sort(sorted.begin(), sorted.end(),
                   [](const NamedVariable& a, const NamedVariable& b) { return a.name < b.name; });
  CheckDistinct(graph, sorted);
  Shards shards;
  for (const NamedVariable& entry : sorted) {
    shards[sharded ? CpuBeside(entry.variable.op()) : ""].variables.push_back(entry);
  }
  for (const NamedTable& table : tables) {
    shards[sharded ? CpuBeside(table.handle.op()) : ""].tables.push_back(table);
  }
  for (const builder::SavedColumns& columns : builder::GroupByShard(growing)) {
    shards[CpuBeside(columns.columns[0].op())].growing.push_back(columns);
  }
  return shards;
}

Output Feedable(const Graph& graph, const Input& value, std::string_view name) {
  return graph.AddOp("PlaceholderWithDefault", {value}, {{"shape", PartialShape()}}, name).output();
}

std::vector<ShardWriter> WritersOf(const Graph& graph, const Shards& shards) {
  std::vector<ShardWriter> writers;
  Output for_serving;
  for (const auto& entry : shards) {
    const SavedShard& shard = entry.second;
    if (!shard.variables.empty() || !shard.tables.empty()) {
      writers.push_back({entry.first, [&](const Output& at) { return SaveTensors(at, shard); }});
    }
    if (shard.growing.empty()) continue;
    if (!for_serving) for_serving = Feedable(graph, false, "for_serving");
    writers.push_back({entry.first, [&shard, for_serving](const Output& at) {
                         return builder::SaveShards(at, for_serving, shard.growing);
                       }});
  }
  return writers;
}

std::string OwnKey(const Variable& variable) {
  if (variable.is_growing()) return builder::ColumnNameOf(variable, variable.name()).InPart({});
  return variable.slice() != nullptr ? variable.slice()->full_name : variable.name();
}

}  // namespace

NamedVariable::NamedVariable(const Variable& variable)
    : name(OwnKey(variable)), variable(variable) {}

SaverNodes BuildSaverNodes(const Graph& graph, const std::vector<NamedVariable>& variables,
                           const SaverOptions& options, const std::vector<NamedTable>& tables) {
  const Shards shards = SortIntoShards(graph, variables, tables, options.sharded);
  const Scope outside_loops = graph.InitScope();
  const Scope named = graph.NameScope(options.name);
  // Tools that read a stock graph look for both of these names.
  SaverNodes nodes = {
      .prefix = Feedable(graph, Feedable(graph, options.default_prefix, "filename"), "Const")};
  const std::vector<ShardWriter> writers = WritersOf(graph, shards);
  nodes.save = writers.back().device.empty() ? writers.back().Write(nodes.prefix)
                                             : WriteShards(nodes.prefix, writers);
  std::vector<Operation> restored;
  for (const auto& [device, shard] : shards) {
    const Scope on_device = graph.Device(device);
    std::vector<Operation> assigned = Restore(graph, nodes.prefix, shard, options);
    if (!device.empty()) assigned = {ops::Group(graph, assigned, "restore_shard")};
    restored.insert(restored.end(), assigned.begin(), assigned.end());
  }
  nodes.restore = ops::Group(graph, restored, "restore_all");
  return nodes;
}

DeltaNodes BuildDeltaNodes(const Graph& graph, const std::vector<NamedVariable>& variables,
                           const std::vector<NamedTable>& tables) {
  const Shards shards = SortIntoShards(graph, variables, tables, /*sharded=*/true);
  const Scope outside_loops = graph.InitScope();
  const Scope named = graph.NameScope("save_delta");
  // A restarted chief has the same name, and so takes over its predecessor's record of changes.
  const std::string reader = graph.name_scope();
  DeltaNodes nodes = {.marks = ops::Placeholder(graph, DType::kInt64, {2}, "marks"),
                      .prefix = ops::Placeholder(graph, DType::kString, PartialShape(), "prefix")};
  std::vector<Operation> marked;
  std::vector<ShardWriter> writers;
  for (const auto& entry : shards) {
    const SavedShard& shard = entry.second;
    writers.push_back({entry.first, [&](const Output& at) {
                         return SaveChanges(nodes.marks, at, shard, reader);
                       }});
    if (shard.variables.empty() && shard.growing.empty()) continue;
    const Scope on_device = graph.Device(entry.first);
    marked.push_back(
        ops::AddOp("ShoalMarkChanges", WithState({nodes.marks}, shard), {{"reader", reader}}));
  }
  nodes.mark = ops::Group(graph, marked, "mark");
  nodes.save = WriteShards(nodes.prefix, writers);
  return nodes;
}

void InitializeFromCheckpoint(const std::string& prefix, const NamedVariable& variable) {
  const Variable& target = variable.variable;
  if (target.is_growing()) return InitializeTablesFromCheckpoint(prefix, {variable});
  const Graph graph = target.graph();
  const Scope outside_loops = graph.InitScope();
  const Scope named = graph.NameScope("checkpoint_initializer");
  const Scope on_device = graph.Device(CpuBeside(target.op()));
  const Input spec =
      builder::WarmStartSpec(prefix, variable.name, SliceText(variable.slice()), target.op());
  const Output read =
      graph
          .AddOp("RestoreV2", {prefix, Tensor::Vector<std::string>({variable.name}), spec},
                 {{"dtypes", std::vector{target.dtype()}}})
          .output();
  if (const VariableSlice* slice = variable.slice()) read.set_shape(slice->shape);
  InitializeFromValue(read, target);
}

void InitializeFromValue(const Output& value, const Variable& variable) {
  const Operation assign = Assign(variable.graph(), variable, value, false);
  const Output checked = assign.input(1);
  checked.set_shape(variable.shape());
  variable.set_initializer(assign, checked);
}

}  // namespace shoal
