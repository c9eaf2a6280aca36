#pragma once

#include <map>
#include <memory>
#include <vector>

#include "io/file.h"
#include "storage/checkpoint/checkpoint_index.h"
#include "storage/checkpoint/data_reader.h"

namespace shoal {

// A checkpoint's index, and what makes each of many reads from it cheap. Thread-safe.
class LoadedIndex {
 public:
  // An entry that has data, and the part of its tensor that it holds.
  struct Part {
    const IndexEntry* entry;
    Region region;
  };

  explicit LoadedIndex(CheckpointIndex index);
  LoadedIndex(const LoadedIndex&) = delete;
  LoadedIndex& operator=(const LoadedIndex&) = delete;

  const CheckpointIndex& index() const { return index_; }
  ChunkChecksums& chunk_checksums() const { return chunk_checksums_; }

  // The parts of a tensor, given its entry.
  std::vector<Part> PartsOf(const IndexEntry& whole) const;
  // Those that intersect `region`, and perhaps a few more.
  std::vector<Part> PartsNear(const IndexEntry& whole, const Region& region) const;

 private:
  struct SortedParts {
    size_t axis = 0;
    // By their starts on that axis.
    std::vector<Part> parts;
    // For each, the furthest that it or an earlier one reaches.
    std::vector<int64_t> reaches;
  };

  static SortedParts Sort(std::vector<Part> parts);

  const CheckpointIndex index_;
  std::map<const IndexEntry*, SortedParts> partitioned_;
  mutable ChunkChecksums chunk_checksums_;
};

// What the open index `file` says now. The process remembers the last few indexes for some seconds,
// since a restore may be made of an op for each variable. Fails as CheckpointIndex::Read does.
Result<std::shared_ptr<const LoadedIndex>> LoadIndex(File& file);

}  // namespace shoal
