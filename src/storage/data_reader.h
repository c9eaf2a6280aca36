#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "shoal/tensor.h"
#include "storage/checkpoint_index.h"

namespace shoal {

// Bytes of a data file, and where their elements go.
struct StoredPiece {
  // The tensor's, for errors.
  std::string_view name;
  const IndexEntry* entry = nullptr;
  // From the entry's elements to the target's. Without them the bytes are only checked.
  std::optional<SharedRuns> runs;
  Tensor* target = nullptr;
};

// Reads pieces from the data files of one checkpoint.
class DataReader {
 public:
  DataReader(std::string prefix, int num_shards)
      : prefix_(std::move(prefix)), num_shards_(num_shards) {}

  // Fails unless the piece's file is there and long enough. Its target is not touched before
  // ReadAll, so it need not be allocated until the files are known to hold that much.
  Status Add(StoredPiece piece);
  // Fills the targets, on several threads if there is much to read, and checks every checksum.
  Status ReadAll();

 private:
  Status ReadStrings(const StoredPiece& piece) const;
  Status CheckCrc(const StoredPiece& piece, std::optional<uint32_t> crc) const;
  const File& FileOf(const StoredPiece& piece) const { return files_.at(piece.entry->shard); }

  std::string prefix_;
  int num_shards_;
  std::map<int, File> files_;
  std::vector<StoredPiece> pieces_;
};

}  // namespace shoal
