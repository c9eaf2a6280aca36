#pragma once

#include <span>
#include <string>
#include <vector>

#include "shoal/saver.h"
#include "storage/checkpoint/table_layout.h"

// The nodes that save and restore growing tables.
namespace shoal::builder {

// One shard, and then those of its slots that are saved.
struct SavedColumns {
  // What the checkpoint calls each of them.
  std::vector<std::string> NamesInPart() const;

  std::vector<Variable> columns;
  std::vector<ColumnName> names;
};

// Sorts growing variables into their shards. Throws Error(kInvalidArgument) if a slot comes without
// its table, or two would have one name.
std::vector<SavedColumns> GroupByShard(std::span<const NamedVariable> columns);

// The shards must be on one task.
Operation SaveShards(const Output& prefix, const Output& for_serving,
                     std::span<const SavedColumns> shards);
Operation RestoreShard(const Input& prefix, const SavedColumns& shard);

}  // namespace shoal::builder
