#include "shoal/checkpoint.h"
#include "storage/stored_checkpoint.h"

namespace shoal {

CheckpointReader::CheckpointReader(const std::string& prefix)
    : stored_(std::make_shared<StoredCheckpoint>(StoredCheckpoint::Open(prefix).ValueOrThrow())) {}

std::vector<SavedTensor> CheckpointReader::List() const {
  const auto& entries = stored_->index().entries;
  std::vector<SavedTensor> tensors;
  for (const auto& [name, entry] : entries) {
    if (IsSliceKey(name)) continue;
    SavedTensor tensor = {name, entry.dtype(), entry.type_name(), entry.shape, 1, entry.size};
    if (!entry.slices.empty()) tensor.num_slices = static_cast<int>(entry.slices.size());
    for (const Region& slice : entry.slices) {
      tensor.stored_bytes += entries.at(SliceKey(name, slice)).size;
    }
    tensors.push_back(std::move(tensor));
  }
  return tensors;
}

bool CheckpointReader::Has(const std::string& name) const {
  return !IsSliceKey(name) && stored_->index().entries.contains(name);
}

Tensor CheckpointReader::Read(const std::string& name) const {
  const TensorToRead wanted = {name};
  return std::move(stored_->Read({&wanted, 1}).ValueOrThrow().front());
}

void CheckpointReader::Verify(const std::string& name) const {
  stored_->Verify(name).ThrowIfError();
}

}  // namespace shoal
