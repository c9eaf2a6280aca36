#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "storage/checkpoint/stored_checkpoint.h"

// What a checkpoint calls the tensors of a growing table. See docs/growing-tables.md.
namespace shoal {

// The name of a table's values, or of one of its slots, in whichever shard.
struct ColumnName {
  // "<stem>/part_<part><tail>", or "<stem><tail>" for a table that is not partitioned.
  std::string InPart(std::optional<int64_t> part) const;

  std::string stem;
  std::string tail;
};

// The suffixes of the tensors about one kind of key. An empty one stands for no tensor.
struct KeySuffixes {
  std::string_view keys;
  std::string_view versions;
  std::string_view counts;
  // Where each group of keys starts, and where the last one ends.
  std::string_view offsets;
};

inline constexpr KeySuffixes kRowSuffixes = {"-keys", "-versions", "-freqs", "-partition_offset"};
inline constexpr KeySuffixes kWaitingSuffixes = {"-keys_filtered", "-versions_filtered",
                                                 "-freqs_filtered", "-partition_filter_offset"};
inline constexpr std::string_view kValuesSuffix = "-values";
// The rest are Shoal's own.
inline constexpr KeySuffixes kRemovedSuffixes = {"-keys_removed", "", "",
                                                 "-partition_removed_offset"};
inline constexpr std::string_view kChecksumsSuffix = "-group_checksums";
inline constexpr std::string_view kInitialRowsSuffix = "-default_values";
inline constexpr std::string_view kSlotNamesSuffix = "-slot_names";
inline constexpr std::string_view kInfoSuffix = "-table_info";

struct TableInfo {
  // Empty if the shard `name` has none, as in DeepRec's files. Fails with kDataLoss if malformed.
  static Result<std::optional<TableInfo>> Read(const StoredCheckpoint& link,
                                               const std::string& name);
  Tensor Encode() const;

  int64_t shard = 0;
  int64_t num_shards = 1;
  int64_t next_step = 0;
  // If false, this is a delta's, and holds only what has changed.
  bool is_whole = true;
};

// One shard of a table in one checkpoint or delta.
struct StoredShard {
  // The names of its values and then of its slots, and those of all their tensors.
  std::vector<std::string> columns;
  std::vector<std::string> tensors;
  TableInfo info;
};

// Those that Shoal has written into `link`, which stands alone.
Result<std::vector<StoredShard>> ListStoredShards(const StoredCheckpoint& link);

}  // namespace shoal
