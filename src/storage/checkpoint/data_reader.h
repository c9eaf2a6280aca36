#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/guarded.h"
#include "shoal/tensor.h"
#include "storage/checkpoint/checkpoint_index.h"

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

// An index has one checksum for all the bytes of an entry. This remembers one for each chunk of the
// entries that have passed that check, so that a part can be read and checked without the rest.
class ChunkChecksums {
 public:
  // Empty until they are known, and constant from then on.
  using OfEntry = Guarded<std::vector<uint32_t>>;

  // A data file that has been touched is checked as a whole again.
  OfEntry& Of(const IndexEntry& entry, const FileStamp& data_file) {
    return (*entries_.Lock())[{&entry, data_file}];
  }

 private:
  Guarded<std::map<std::pair<const IndexEntry*, FileStamp>, OfEntry>> entries_;
};

// Reads pieces from the data files of one checkpoint. An entry is read once for all its pieces.
class DataReader {
 public:
  DataReader(std::string prefix, int num_shards, ChunkChecksums& checksums)
      : prefix_(std::move(prefix)), num_shards_(num_shards), checksums_(checksums) {}

  // Fails unless the piece's file is there and long enough. Its target is not touched before
  // ReadAll, so it need not be allocated until the files are known to hold that much.
  Status Add(StoredPiece piece);
  // Fills the targets, on several threads if there is much to read, and checks every checksum.
  Status ReadAll();

 private:
  struct Source {
    const IndexEntry* entry = nullptr;
    std::vector<StoredPiece> pieces;
    // If there are any, only the chunks that the pieces need are read.
    std::span<const uint32_t> known_crcs;
    // Those of the chunks that have been read.
    std::vector<uint32_t> crcs;
  };

  Status ReadPlain(std::span<Source* const> sources) const;
  Status ReadStrings(const Source& source) const;
  Status CheckCrc(const Source& source, std::optional<uint32_t> crc) const;
  Status Damaged(const Source& source) const;
  const File& FileOf(const IndexEntry& entry) const { return files_.at(entry.shard); }

  std::string prefix_;
  int num_shards_;
  ChunkChecksums& checksums_;
  std::map<int, File> files_;
  std::vector<Source> sources_;
  std::map<const IndexEntry*, size_t> source_of_;
};

}  // namespace shoal
