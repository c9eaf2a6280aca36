#include "builder/training/row_moves.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "base/guarded.h"
#include "builder/core/state.h"
#include "storage/checkpoint/stored_checkpoint.h"

namespace shoal::builder {

// What a graph remembers of its restores and warm starts.
struct RestoredRows {
  struct Tables {
    // The latest, by variable.
    std::unordered_map<Operation, RestoredPart> parts;
    // By a variable that has no look-up yet: itself and its slots, if they have been given rows.
    std::unordered_map<Operation, std::unordered_set<Operation>> awaiting_lookup;
  };
  Guarded<Tables> tables;
};

namespace {

constexpr int kNamesInput = 1;
constexpr int kSpecsInput = 2;
constexpr int kFirstSavedInput = 3;

Guarded<RestoredRows::Tables>& RestoredTables(const Operation& op) {
  GraphState& graph = *NodeOf(op).graph;
  const std::lock_guard lock(graph.mutex);
  if (graph.restored_rows == nullptr) graph.restored_rows = std::make_shared<RestoredRows>();
  return graph.restored_rows->tables;
}

// The nearest nodes of those types that `target` needs.
std::vector<Operation> NeededOps(const Operation& target,
                                 std::initializer_list<std::string_view> types) {
  std::vector<Operation> found;
  std::unordered_set<Operation> seen;
  for (std::vector<Operation> stack = {target}; !stack.empty();) {
    const Operation op = stack.back();
    stack.pop_back();
    if (!seen.insert(op).second) continue;
    if (std::find(types.begin(), types.end(), op.type()) != types.end()) {
      found.push_back(op);
      continue;
    }
    for (const Output& input : op.inputs()) stack.push_back(input.op());
    for (const Operation& input : op.control_inputs()) stack.push_back(input);
  }
  return found;
}

// Empty unless they are constant.
std::vector<std::string> ConstantStrings(const Output& tensor) {
  const std::optional<Tensor> value = ConstantValue(tensor);
  if (!value) return {};
  std::vector<std::string> strings;
  for (const auto& text : value->strings()) strings.push_back(text.str());
  return strings;
}

TablePart PartOf(const Operation& variable, const SliceSpec& slice) {
  return {variable, slice.full_shape.dim(0), slice.Resolved().front()};
}

int64_t OrderToRecord(const Operation& variable, const std::optional<SliceSpec>& slice) {
  const bool is_sliced = slice && slice->full_shape.rank() > 0;
  const PartialShape shape = variable.attrs()["shape"].AsShape();
  const int64_t rows = shape.has_rank() && shape.rank() > 0 ? shape.dim(0) : kUnknownDim;
  const RowReads reads =
      HowRowsAreRead(is_sliced ? PartOf(variable, *slice) : TablePart{variable, rows, {0, rows}});
  if (reads.mod_shards != kUnknownRowOrder) {
    return reads.has_other_reads ? kUnknownRowOrder : reads.mod_shards;
  }
  const auto tables = RestoredTables(variable).Lock();
  const auto restored = tables->parts.find(variable);
  return restored == tables->parts.end() ? kUnknownRowOrder : restored->second.mod_shards;
}

// With a shard for each row, as with one shard, row i is id i's.
bool AreSameOrder(int64_t rows, int64_t shards, int64_t other_shards) {
  return (shards == rows ? 1 : shards) == (other_shards == rows ? 1 : other_shards);
}

// How many parts the graph's own variables say that the table has.
int64_t CountParts(const Operation& variable) {
  const std::vector<Operation> primaries = PrimariesOf(variable);
  const Variable part = NodeOf(primaries.empty() ? variable : primaries.back()).variable;
  if (!part || part.slice() == nullptr) return 1;
  const std::vector<Variable> all = GlobalVariables(variable.graph());
  return std::count_if(all.begin(), all.end(), [&](const Variable& other) {
    return other.slice() != nullptr && other.slice()->full_name == part.slice()->full_name;
  });
}

// Without look-ups, a table of `mod` shards stays one, so that look-ups elsewhere find their rows.
int64_t OrderWithoutLookups(const RestoredPart& restored) {
  const TablePart& part = restored.part;
  if (restored.saved.mod_shards == 1) return 1;
  const auto fits = [&](int64_t shards) {
    return shards <= part.table_rows && ModShards{part.table_rows, shards}.HasShard(part.rows);
  };
  if (restored.num_parts > 1 && fits(restored.num_parts)) return restored.num_parts;
  const int64_t count = CountParts(part.variable);
  return fits(count) ? count : restored.saved.mod_shards;
}

[[noreturn]] void RefuseToGuess(const RestoredPart& restored, int64_t shards) {
  const std::string key = restored.name.substr(0, restored.name.find('\n'));
  Refuse("'", key, "' is looked up under `mod` in ", shards, " shards, but the checkpoint '",
         restored.prefix, "' has it in ", restored.saved.num_parts,
         " and does not record which id each row belongs to, so ids could get other ids' rows. Say "
         "how it was looked up when it was saved, and restore again: shoal checkpoint ",
         restored.prefix, " --mod ", key, " (or --div, if row i is id i's)");
}

// The order that the variable should hold, given the graph as it is now.
int64_t ChooseOrder(const RestoredPart& restored) {
  const TablePart& part = restored.part;
  const bool is_recorded = restored.saved.mod_shards != kUnknownRowOrder;
  if (part.has_all_rows()) return is_recorded ? 1 : kUnknownRowOrder;
  const int64_t looked_up = HowRowsAreRead(part).mod_shards;
  if (is_recorded) return looked_up != kUnknownRowOrder ? looked_up : OrderWithoutLookups(restored);
  if (looked_up <= 1) return kUnknownRowOrder;
  const std::optional<Extent>& run = restored.saved.partial_run;
  const bool has_same_shards =
      run ? ModShards{part.table_rows, looked_up}.HasShard(*run)
          : AreSameOrder(part.table_rows, restored.saved.num_parts, looked_up);
  if (!has_same_shards) RefuseToGuess(restored, looked_up);
  return kUnknownRowOrder;
}

bool MovesRows(const RestoredPart& restored) {
  return !AreSameOrder(restored.part.table_rows, restored.saved.mod_shards, restored.mod_shards);
}

std::string SpecText(const RestoredPart& restored) {
  return ToString(
      RestoreSpec{restored.slice, MovesRows(restored) ? restored.mod_shards : kUnknownRowOrder});
}

// Empty if there are no rows to speak of, or if the RestoreV2 will refuse the request anyway.
std::optional<RestoredPart> DescribePart(const StoredCheckpoint& checkpoint,
                                         const std::string& name, const std::string& spec,
                                         const Operation& variable) {
  const std::optional<SavedRows> saved = FindSavedRows(checkpoint.index(), name);
  const auto parsed = SliceSpec::Parse(spec);
  if (!saved || !parsed.ok()) return std::nullopt;
  const SliceSpec slice = parsed->value_or(SliceSpec{saved->shape, WholeRegion(saved->shape)});
  if (slice.full_shape != saved->shape) return std::nullopt;
  return RestoredPart{checkpoint.prefix(), name, *saved, slice, PartOf(variable, slice)};
}

// Names a table, rather than one of its slots, in a refusal.
bool ComesFirst(const RestoredPart& a, const RestoredPart& b) { return a.name < b.name; }

void Remember(const RestoredPart& restored) {
  const Operation& variable = restored.part.variable;
  std::vector<Operation> watched;
  if (!restored.part.has_all_rows() &&
      HowRowsAreRead(restored.part).mod_shards == kUnknownRowOrder) {
    watched = PrimariesOf(variable);
    watched.push_back(variable);
  }
  auto tables = RestoredTables(variable).Lock();
  if (watched.empty() && restored.mod_shards == kUnknownRowOrder) {
    tables->parts.erase(variable);
    return;
  }
  tables->parts.insert_or_assign(variable, restored);
  for (const Operation& op : watched) tables->awaiting_lookup[op].insert(variable);
}

// The output of a RestoreV2 that `assign` stores; null if it stores something else.
Output RestoredValue(const Operation& assign) {
  Output value = assign.input(1);
  while (value.op().type() == "Identity" || value.op().type() == "Reshape" ||
         value.op().type() == "EnsureShape") {
    value = value.op().input(0);
  }
  return value.op().type() == "RestoreV2" ? value : Output();
}

}  // namespace

RowOrders RowOrdersToRecord(const Operation& save) {
  RowOrders orders;
  for (const Operation& op : NeededOps(save, {"SaveV2"})) {
    const std::vector<std::string> names = ConstantStrings(op.input(kNamesInput));
    const std::vector<std::string> specs = ConstantStrings(op.input(kSpecsInput));
    for (size_t i = 0; i < std::min(names.size(), specs.size()); ++i) {
      const Operation variable = VariableBehind(op.input(kFirstSavedInput + static_cast<int>(i)));
      const auto slice = SliceSpec::Parse(specs[i]);
      const int64_t order =
          variable && slice.ok() ? OrderToRecord(variable, *slice) : kUnknownRowOrder;
      int64_t& agreed = orders.try_emplace(names[i], order).first->second;
      if (agreed != order) agreed = kUnknownRowOrder;
    }
  }
  std::erase_if(orders, [](const auto& entry) { return entry.second == kUnknownRowOrder; });
  return orders;
}

RestorePlan::RestorePlan(const Operation& restore, const std::string& prefix, RestoreFeeds feeds)
    : feeds_(std::move(feeds)) {
  const StoredCheckpoint checkpoint = StoredCheckpoint::Open(prefix).ValueOrThrow();
  RestoreFeeds inputs = feeds_;
  const auto strings_of = [&](const Output& input) -> std::vector<std::string>& {
    const auto [found, is_new] = inputs.try_emplace(input);
    if (is_new) found->second = ConstantStrings(input);
    return found->second;
  };
  std::unordered_map<Operation, Output> values;
  std::map<std::string, int64_t> part_counts;
  for (const Operation& assign : NeededOps(restore, {"Assign", "AssignVariableOp"})) {
    const Operation variable = VariableBehind(assign.input(0));
    const Output value = RestoredValue(assign);
    if (!variable || !value) continue;
    const std::vector<std::string>& names = strings_of(value.op().input(kNamesInput));
    const std::vector<std::string>& specs = strings_of(value.op().input(kSpecsInput));
    const auto i = static_cast<size_t>(value.index());
    if (i >= names.size() || i >= specs.size()) continue;
    if (std::optional<RestoredPart> part = DescribePart(checkpoint, names[i], specs[i], variable)) {
      parts_.push_back(*std::move(part));
      values[variable] = value;
      ++part_counts[names[i]];
    }
  }

  std::sort(parts_.begin(), parts_.end(), ComesFirst);
  std::unordered_set<Output> changed;
  for (RestoredPart& restored : parts_) {
    restored.num_parts = part_counts[restored.name];
    restored.mod_shards = ChooseOrder(restored);
    if (!MovesRows(restored)) continue;
    const Output& value = values[restored.part.variable];
    const Output specs = value.op().input(kSpecsInput);
    strings_of(specs)[value.index()] = SpecText(restored);
    changed.insert(specs);
  }
  for (const Output& specs : changed) feeds_[specs] = std::move(inputs[specs]);
}

void RestorePlan::Commit() const {
  for (const RestoredPart& restored : parts_) Remember(restored);
}

Input WarmStartSpec(const std::string& prefix, const std::string& name, const std::string& slice,
                    const Operation& variable) {
  // Which rows a part needs depends on what the checkpoint records. For a whole variable, the
  // checkpoint need not exist before the initializer runs.
  const Result<StoredCheckpoint> checkpoint = StoredCheckpoint::Open(prefix);
  if (!slice.empty()) checkpoint.status().ThrowIfError();
  std::optional<RestoredPart> restored;
  if (checkpoint.ok()) restored = DescribePart(*checkpoint, name, slice, variable);
  if (!restored) return Tensor::Vector<std::string>({slice});
  restored->mod_shards = ChooseOrder(*restored);
  if (restored->part.has_all_rows() && !MovesRows(*restored)) {
    Remember(*restored);
    return Tensor::Vector<std::string>({slice});
  }
  // Behind a placeholder it can still change, and TensorFlow imports it without parsing it.
  const Output spec =
      variable.graph()
          .AddOp("PlaceholderWithDefault", {Tensor::Vector<std::string>({SpecText(*restored)})},
                 {{"shape", PartialShape{1}}}, "shape_and_slices")
          .output();
  restored->spec_node = spec.op().input(0).op();
  Remember(*restored);
  return spec;
}

void NoteLookup(const Operation& variable) {
  std::vector<RestoredPart> affected;
  {
    auto tables = RestoredTables(variable).Lock();
    const auto awaiting = tables->awaiting_lookup.extract(variable);
    if (!awaiting) return;
    for (const Operation& op : awaiting.mapped()) {
      const auto found = tables->parts.find(op);
      if (found != tables->parts.end()) affected.push_back(found->second);
    }
  }
  std::sort(affected.begin(), affected.end(), ComesFirst);
  for (RestoredPart& restored : affected) {
    const int64_t order = ChooseOrder(restored);
    if (AreSameOrder(restored.part.table_rows, order, restored.mod_shards)) continue;
    const Operation& node = restored.spec_node;
    if (!node || static_cast<size_t>(node.id()) < NodeOf(node).graph->exported) {
      Refuse("'", restored.part.variable.name(), "' got its rows from the checkpoint '",
             restored.prefix,
             "' before it had a look-up, and they are not in the order that this one needs. Build "
             "the look-up before restoring or initializing");
    }
    restored.mod_shards = order;
    node.SetAttr("value", Tensor::Vector<std::string>({SpecText(restored)}));
    Remember(restored);
  }
}

}  // namespace shoal::builder
