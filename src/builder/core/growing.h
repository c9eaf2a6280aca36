#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shoal/variable.h"
#include "storage/checkpoint/table_layout.h"

// The shards of growing tables, and the slots in their rows, as the rest of the builder sees them.
// All of it goes by their nodes, so it holds for an imported graph too.
namespace shoal::builder {

// Whether it is the handle of a shard or a slot, in any branch or loop.
bool IsGrowing(const Output& handle);
// The node of the shard that `column` is, or in whose rows it lies.
Operation ShardNodeOf(const Variable& column);
// Its number among its table's shards; empty for a table that is not partitioned.
std::optional<int64_t> PartNumberOf(const Variable& column);
// Throws Error(kInvalidArgument) unless these are all the shards of one table, in order.
void RequireAllShards(const std::vector<Variable>& shards);
// What checkpoints call it in whichever shard, if it is saved under `key`.
ColumnName ColumnNameOf(const Variable& column, std::string_view key);

// Makes a variable of the nodes of a shard or a slot. `first` is what its rows start from.
Variable FinishColumn(const Output& handle, const Operation& initializer, const Output& first,
                      bool trainable);
// A slot "<shard>/<name>" in the shard's rows, of which `initializer` gives one.
Variable AddSlotToRows(const Variable& shard, std::string_view name,
                       const Initializer& initializer);

// The handle through which an update of those keys records their counts and the global step.
Output HandleForUpdate(const Variable& column, const Output& keys);

// One vector of keys, dealt out to the shards that hold them.
struct DealtKeys {
  DealtKeys(const Output& all, int64_t num_shards);
  // Puts a result for each shard's keys back in the order of all of them.
  Output Stitch(const std::vector<Output>& results) const;

  std::vector<Output> keys;
  std::vector<Output> positions;
};

}  // namespace shoal::builder
