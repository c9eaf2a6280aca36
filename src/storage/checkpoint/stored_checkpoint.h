#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "shoal/tensor.h"
#include "storage/checkpoint/checkpoint_index.h"

namespace shoal {

class DeltaChain;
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
  // A delta is opened with the chain that leads to it, and reads as the state that it ends in.
  static Result<StoredCheckpoint> Open(std::string_view prefix);
  // With this, even a delta stands alone, and has just the tensors that are in its own files.
  static Result<StoredCheckpoint> OpenAlone(std::string_view prefix);

  const std::string& prefix() const { return prefix_; }
  const CheckpointIndex& index() const;
  // The full checkpoint and then its deltas up to this one, each standing alone.
  std::span<const StoredCheckpoint> links() const;
  // Frees its file descriptor. It then no longer tells a rewritten checkpoint from a damaged one.
  void CloseIndex() { index_file_.reset(); }

  // Reads straight into the results, from whichever slices the tensors were saved in, and checks
  // the checksum of every slice that it touches. Of a slice that has lately passed that check, it
  // reads and checks only the chunks that it needs.
  Result<std::vector<Tensor>> Read(std::span<const TensorToRead> wanted) const;
  Result<Tensor> ReadOne(const TensorToRead& wanted) const;
  // Checks one tensor's checksums without keeping its elements.
  Status Verify(const std::string& name) const;

 private:
  StoredCheckpoint(std::string prefix, File index_file, std::shared_ptr<const LoadedIndex> loaded)
      : prefix_(std::move(prefix)),
        index_file_(std::make_shared<File>(std::move(index_file))),
        loaded_(std::move(loaded)) {}
  Status Explain(Status failure) const;

  std::string prefix_;
  std::shared_ptr<const File> index_file_;
  std::shared_ptr<const LoadedIndex> loaded_;
  // Null if it stands alone.
  std::shared_ptr<const DeltaChain> chain_;
};

}  // namespace shoal
