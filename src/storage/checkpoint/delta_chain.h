#pragma once

#include <span>
#include <string>
#include <vector>

#include "storage/checkpoint/stored_checkpoint.h"

namespace shoal {

// A full checkpoint and its deltas up to one of them, read as the tensors that they add up to. The
// rows of growing tables are for TableReader. Thread-safe.
class DeltaChain {
 public:
  // `last` is a delta that stands alone. Fails with kDataLoss, naming the link, if one before it is
  // missing, is damaged or belongs to another chain.
  static Result<DeltaChain> Open(const StoredCheckpoint& last);

  // The full checkpoint comes first.
  const std::vector<StoredCheckpoint>& links() const { return links_; }
  // The full checkpoint's, with the shapes that tensors have by the end.
  const CheckpointIndex& index() const { return index_; }

  // These are as in StoredCheckpoint.
  Result<std::vector<Tensor>> Read(std::span<const TensorToRead> wanted) const;
  Status Verify(const std::string& name) const;

 private:
  // New values for some or all rows of a tensor, or of one of its slices.
  struct Patch {
    const StoredCheckpoint* delta;
    std::string slice;
    bool is_whole;
  };

  // Those that still count, oldest first.
  std::vector<Patch> PatchesOf(const std::string& name) const;
  Status Apply(const Patch& patch, const TensorToRead& wanted, Tensor& target) const;

  std::vector<StoredCheckpoint> links_;
  CheckpointIndex index_;
};

}  // namespace shoal
