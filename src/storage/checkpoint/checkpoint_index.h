#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "io/file.h"
#include "shoal/dtype.h"
#include "storage/checkpoint/row_order.h"
#include "storage/checkpoint/slice.h"

// The names of a checkpoint's files, and what its index says. See docs/checkpoints.md.
namespace shoal {

std::string IndexPath(std::string_view prefix);
std::string DataPath(std::string_view prefix, int shard, int num_shards);
// Whether `name` is that of a data file of the prefix `base`. Neither has a directory.
bool IsDataFileOf(const std::string& base, const std::string& name);
// Every data file beside the local `prefix`, whatever its index says.
Result<std::vector<std::string>> ListDataFiles(const std::string& prefix);

// One tensor, or one slice of a partitioned tensor.
struct IndexEntry {
  // kInvalid for a type that only TensorFlow has.
  DType dtype() const { return DTypeFromNumber(type_number).value_or(DType::kInvalid); }
  std::string type_name() const;
  // False for strings, and for types whose layout we do not know.
  bool HasPlainChecksum() const;

  int32_t type_number = 0;
  Shape shape;
  // If there are any, each has an entry under its SliceKey, and this one has no data.
  std::vector<Region> slices;
  int32_t shard = 0;
  uint64_t offset = 0;
  uint64_t size = 0;
  uint32_t masked_crc = 0;
  // The order of the whole tensor's rows, which fits its shape if it is known.
  int64_t mod_shards = kUnknownRowOrder;
};

// A checkpoint's place in a chain, which is a full checkpoint and the deltas that follow it.
struct ChainLink {
  // 0 for the full checkpoint.
  int64_t number = 0;
  // Each link has a random mark. It is 0 for a checkpoint that no delta can follow.
  uint64_t mark = 0;
  uint64_t first_mark = 0;
  uint64_t previous_mark = 0;
};

struct CheckpointIndex {
  // The file is untrusted. In what this returns, every shard exists, every size fits its type and
  // shape, and every slice lies within its tensor and has a matching entry. Fails with kDataLoss.
  static Result<CheckpointIndex> Read(File& file);
  // The same for the contents of the file at `path`.
  static Result<CheckpointIndex> Decode(std::string_view bytes, std::string_view path);
  Result<std::string> Encode() const;

  // Fails with kInvalidArgument if the key is taken, except that the slices of one tensor add up.
  Status Add(const std::string& key, IndexEntry entry);

  int32_t num_shards = 1;
  ChainLink link;
  std::map<std::string, IndexEntry, std::less<>> entries;
};

}  // namespace shoal
