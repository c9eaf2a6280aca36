#include "builder/training/table_saving.h"

#include <algorithm>
#include <map>
#include <set>

#include "builder/core/growing.h"
#include "builder/core/state.h"
#include "ops/tables/table_attrs.h"
#include "shoal/ops.h"

namespace shoal {
namespace builder {

std::vector<std::string> SavedColumns::NamesInPart() const {
  std::vector<std::string> in_part;
  in_part.reserve(names.size());
  for (const ColumnName& name : names) in_part.push_back(name.InPart(PartNumberOf(columns[0])));
  return in_part;
}

std::vector<SavedColumns> GroupByShard(std::span<const NamedVariable> columns) {
  std::map<int, SavedColumns> by_node;
  for (const auto& [key, column, as_slice] : columns) {
    const Operation node = ShardNodeOf(column);
    SavedColumns& shard = by_node[node.id()];
    if (std::ranges::count(shard.columns, column) > 0) {
      Refuse("variable '", column.name(), "' is listed twice");
    }
    const ptrdiff_t place = column.op() == node ? 0 : std::ssize(shard.columns);
    shard.columns.insert(shard.columns.begin() + place, column);
    shard.names.insert(shard.names.begin() + place, ColumnNameOf(column, key));
  }
  std::vector<SavedColumns> shards;
  std::set<std::string> names;
  for (auto& [id, shard] : by_node) {
    if (const Variable& first = shard.columns[0]; first.op().id() != id) {
      Refuse("the slot '", first.name(), "' lies in the rows of '", ShardNodeOf(first).name(),
             "', and can be saved or restored only with them");
    }
    for (const std::string& name : shard.NamesInPart()) {
      if (!names.insert(name).second) Refuse("At least two variables have the same name: ", name);
    }
    shards.push_back(std::move(shard));
  }
  return shards;
}

Operation SaveShards(const Output& prefix, const Output& for_serving,
                     std::span<const SavedColumns> shards) {
  std::vector<Input> inputs = {prefix, for_serving};
  std::vector<std::string> names;
  for (const SavedColumns& shard : shards) {
    for (const Variable& column : shard.columns) inputs.emplace_back(column.handle());
    std::ranges::copy(shard.NamesInPart(), std::back_inserter(names));
  }
  return ops::AddOp("ShoalSaveEmbeddings", inputs, {{"names", names}});
}

Operation RestoreShard(const Input& prefix, const SavedColumns& shard) {
  const Variable& table = shard.columns[0];
  std::vector<Input> inputs = {prefix};
  for (const Variable& column : shard.columns) inputs.emplace_back(column.handle());
  for (const Variable& column : shard.columns) inputs.emplace_back(column.initial_value());
  std::vector<std::string> stems;
  std::vector<std::string> tails;
  for (const auto& [stem, tail] : shard.names) {
    stems.push_back(stem);
    tails.push_back(tail);
  }
  Attrs attrs = AttrsFromSpec(SpecFromAttrs(table.op().attrs()).ValueOrThrow());
  attrs.Set("N", shard.columns.size());
  attrs.Set("stems", stems);
  attrs.Set("tails", tails);
  const Scope beside = table.graph().ColocateWith(table.op());
  return ops::AddOp("ShoalRestoreEmbedding", inputs, attrs, table.name() + "/Restore");
}

}  // namespace builder

void InitializeTablesFromCheckpoint(const std::string& prefix,
                                    const std::vector<NamedVariable>& columns) {
  for (const builder::SavedColumns& shard : builder::GroupByShard(columns)) {
    const Graph graph = shard.columns[0].graph();
    const Scope outside_loops = graph.InitScope();
    const Scope named = graph.NameScope("checkpoint_initializer");
    const Operation restore = builder::RestoreShard(prefix, shard);
    for (const Variable& column : shard.columns) {
      column.set_initializer(restore, column.initial_value());
    }
  }
}

}  // namespace shoal
