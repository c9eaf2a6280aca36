#include "shoal/checkpoint.h"
#include "storage/checkpoint/stored_checkpoint.h"

namespace shoal {

CheckpointReader::CheckpointReader(const std::string& prefix)
    : stored_(std::make_shared<StoredCheckpoint>(StoredCheckpoint::Open(prefix).ValueOrThrow())) {}

std::vector<SavedTensor> CheckpointReader::List() const {
  std::vector<SavedTensor> tensors;
  for (const auto& [name, entry] : stored_->index().entries) {
    if (std::optional<SavedTensor> tensor = Find(name)) tensors.push_back(*std::move(tensor));
  }
  return tensors;
}

std::optional<SavedTensor> CheckpointReader::Find(const std::string& name) const {
  if (!Has(name)) return std::nullopt;
  const auto& entries = stored_->index().entries;
  const auto& entry = entries.at(name);
  SavedTensor tensor = {name, entry.dtype(), entry.type_name(), entry.shape, 1, entry.size};
  tensor.mod_shards = entry.mod_shards;
  if (!entry.slices.empty()) tensor.num_slices = static_cast<int>(entry.slices.size());
  for (const Region& slice : entry.slices) {
    tensor.stored_bytes += entries.at(SliceKey(name, slice)).size;
  }
  return tensor;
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
