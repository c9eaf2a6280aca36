#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "shoal/tensor.h"
#include "storage/checkpoint/checkpoint_index.h"

namespace shoal {

class LoadedIndex;

struct TensorToRead {
  std::string name;
  // If set, only that part is wanted.
  std::optional<SliceSpec> slice;
  // If valid, the type that it must have.
  DType dtype = DType::kInvalid;
};

// A checkpoint whose index has been read. Only the data files that a call needs have to be there.
// Thread-safe.
//
// A damaged or cut-off file gives kDataLoss, and a missing one kNotFound. If that is because the
// checkpoint has been written again since Open, the code is kAborted.
class StoredCheckpoint {
 public:
  static Result<StoredCheckpoint> Open(std::string_view prefix);

  const std::string& prefix() const { return prefix_; }
  const CheckpointIndex& index() const;

  // Reads straight into the results, from whichever slices the tensors were saved in, and checks
  // the checksum of every slice that it touches. Of a slice that has lately passed that check, it
  // reads and checks only the chunks that it needs.
  Result<std::vector<Tensor>> Read(std::span<const TensorToRead> wanted) const;
  // Checks one tensor's checksums without keeping its elements.
  Status Verify(const std::string& name) const;

 private:
  StoredCheckpoint(std::string prefix, File index_file, std::shared_ptr<const LoadedIndex> loaded)
      : prefix_(std::move(prefix)),
        index_file_(std::move(index_file)),
        loaded_(std::move(loaded)) {}
  Status Explain(Status failure) const;

  std::string prefix_;
  File index_file_;
  std::shared_ptr<const LoadedIndex> loaded_;
};

}  // namespace shoal
