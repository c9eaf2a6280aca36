#include "base/errors.h"
#include "shoal/checkpoint.h"
#include "storage/checkpoint/stored_checkpoint.h"
#include "storage/checkpoint/table_layout.h"

namespace shoal {

CheckpointReader::CheckpointReader(const std::string& prefix, bool alone)
    : stored_(std::make_shared<StoredCheckpoint>(
          (alone ? StoredCheckpoint::OpenAlone : StoredCheckpoint::Open)(prefix).ValueOrThrow())) {}

std::vector<SavedTableShard> CheckpointReader::ListTableShards() const {
  const StoredCheckpoint& link = stored_->links().back();
  std::vector<SavedTableShard> shards;
  for (StoredShard& shard : ListStoredShards(link).ValueOrThrow()) {
    const auto count = [&](const KeySuffixes& kind) {
      const auto keys = link.index().entries.find(StrCat(shard.columns[0], kind.keys));
      return keys == link.index().entries.end() ? 0 : keys->second.shape.num_elements();
    };
    shards.push_back({shard.columns[0],
                      {shard.columns.begin() + 1, shard.columns.end()},
                      std::move(shard.tensors),
                      count(kRowSuffixes),
                      count(kWaitingSuffixes),
                      count(kRemovedSuffixes)});
  }
  return shards;
}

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
  return stored_->ReadOne({name}).ValueOrThrow();
}

void CheckpointReader::Verify(const std::string& name) const {
  stored_->Verify(name).ThrowIfError();
}

}  // namespace shoal
