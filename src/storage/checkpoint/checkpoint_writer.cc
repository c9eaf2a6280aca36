#include "storage/checkpoint/checkpoint_writer.h"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/errors.h"
#include "io/file.h"
#include "io/file_system.h"
#include "storage/checkpoint/checkpoint_index.h"

namespace shoal {
namespace {

Result<PendingFile> PrepareIndex(const std::string& prefix, const CheckpointIndex& index) {
  SHOAL_ASSIGN_OR_RETURN(const std::string bytes, index.Encode());
  return PendingFile::WithContents(IndexPath(prefix), bytes);
}

// Whether the checkpoint now at `prefix` may need the names that `num_shards` data files take.
bool NamesAreInUse(const std::string& prefix, int num_shards) {
  Result<File> file = File::OpenForReading(IndexPath(prefix));
  if (!file.ok()) return file.status().code() == Code::kUnavailable;
  const Result<CheckpointIndex> index = CheckpointIndex::Read(*file);
  return !index.ok() || index->num_shards == num_shards;
}

// No rename replaces an index and its data files at once. But a data file's name holds the number
// of shards, so the new checkpoint first appears with one more, unused shard, which frees the old
// one's names. It is an ordinary checkpoint at every moment.
Status PublishUnderSpareNames(const std::string& prefix, CheckpointIndex index,
                              const std::vector<std::string>& data_files) {
  const int count = ++index.num_shards;
  SHOAL_ASSIGN_OR_RETURN(PendingFile index_file, PrepareIndex(prefix, index));
  const auto link_all = [&] {
    for (int shard = 0; shard + 1 < count; ++shard) {
      SHOAL_RETURN_IF_ERROR(LinkOrCopy(data_files[shard], DataPath(prefix, shard, count)));
    }
    return SyncDirectory(DirName(prefix));
  };
  Status linked = link_all();
  if (linked.ok()) return index_file.Publish();
  for (int shard = 0; shard < count; ++shard) {
    RemovePath(DataPath(prefix, shard, count)).IgnoreError();
  }
  return linked;
}

// Makes `prefix` name `index`, whose shards are the synced files `data_files`.
Status Publish(const std::string& prefix, const CheckpointIndex& index,
               const std::vector<std::string>& data_files) {
  SHOAL_ASSIGN_OR_RETURN(PendingFile index_file, PrepareIndex(prefix, index));
  const DirectoryLock lock(DirName(prefix));
  const bool replaces = PathExists(IndexPath(prefix));
  if (NamesAreInUse(prefix, index.num_shards)) {
    SHOAL_RETURN_IF_ERROR(PublishUnderSpareNames(prefix, index, data_files));
  }
  std::set<std::string> names;
  for (int shard = 0; shard < index.num_shards; ++shard) {
    const std::string& name = *names.insert(DataPath(prefix, shard, index.num_shards)).first;
    SHOAL_RETURN_IF_ERROR(RenameFile(data_files[shard], name));
  }
  SHOAL_RETURN_IF_ERROR(SyncDirectory(DirName(prefix)));
  SHOAL_RETURN_IF_ERROR(index_file.Publish());
  if (!replaces) return OkStatus();
  // The checkpoint is whole whether or not what it replaced can be removed.
  if (const auto present = ListDataFiles(prefix); present.ok()) {
    for (const std::string& path : *present) {
      if (!names.contains(path)) RemovePath(path).IgnoreError();
    }
  }
  return OkStatus();
}

// Adds the checkpoint `source` to `merged`, and its shards to `data_files`.
Status Absorb(const std::string& source, CheckpointIndex& merged,
              std::vector<std::string>& data_files) {
  SHOAL_ASSIGN_OR_RETURN(File file, File::OpenForReading(IndexPath(source)));
  SHOAL_ASSIGN_OR_RETURN(CheckpointIndex index, CheckpointIndex::Read(file));
  std::map<int, int> renumbered;
  for (const auto& [key, entry] : index.entries) {
    if (entry.slices.empty()) renumbered[entry.shard] = 0;
  }
  for (auto& [shard, number] : renumbered) {
    number = static_cast<int>(data_files.size());
    data_files.push_back(DataPath(source, shard, index.num_shards));
    SHOAL_RETURN_IF_ERROR(File::OpenForReading(data_files.back()).status());
  }
  for (auto& [key, entry] : index.entries) {
    if (entry.slices.empty()) entry.shard = renumbered[entry.shard];
    SHOAL_RETURN_IF_ERROR(merged.Add(key, std::move(entry)));
  }
  merged.num_shards = static_cast<int>(data_files.size());
  return OkStatus();
}

}  // namespace

Status FinishCheckpoint(DataWriter data) {
  SHOAL_ASSIGN_OR_RETURN(const CheckpointIndex index, data.Seal());
  SHOAL_ASSIGN_OR_RETURN(const std::string staged, data.Stage());
  return Publish(data.prefix(), index, {staged});
}

Status WriteCheckpoint(std::string_view prefix, const std::vector<TensorToSave>& tensors) {
  SHOAL_ASSIGN_OR_RETURN(DataWriter data, DataWriter::Create(prefix));
  for (const auto& [name, slice, value] : tensors) {
    SHOAL_ASSIGN_OR_RETURN(const int tensor, data.Declare(name, slice));
    SHOAL_RETURN_IF_ERROR(data.Write(tensor, value.shape(), 0, value));
  }
  return FinishCheckpoint(std::move(data));
}

Status MergeCheckpoints(const std::vector<std::string>& sources, std::string_view prefix,
                        bool remove_directories, const RowOrders& row_orders,
                        const ChainLink& link) {
  SHOAL_ASSIGN_OR_RETURN(const std::string local, ResolvePath(prefix));
  CheckpointIndex merged = {.num_shards = 0, .link = link};
  std::vector<std::string> local_sources;
  std::vector<std::string> data_files;
  for (const std::string& source : sources) {
    SHOAL_ASSIGN_OR_RETURN(local_sources.emplace_back(), ResolvePath(source));
    SHOAL_RETURN_IF_ERROR(Absorb(local_sources.back(), merged, data_files));
  }
  for (const auto& [name, mod_shards] : row_orders) {
    const auto found = merged.entries.find(name);
    if (found != merged.entries.end() && FitsRowOrder(found->second.shape, mod_shards)) {
      found->second.mod_shards = mod_shards;
    }
  }
  SHOAL_RETURN_IF_ERROR(MakeDirectory(DirName(local)));
  SHOAL_RETURN_IF_ERROR(Publish(local, merged, data_files));

  for (const std::string& source : local_sources) {
    // A source may be the destination itself, under any spelling.
    if (IsSameFile(IndexPath(source), IndexPath(local))) continue;
    RemovePath(IndexPath(source)).IgnoreError();
    if (remove_directories) RemoveEmptyDirectory(DirName(source)).IgnoreError();
  }
  return OkStatus();
}

}  // namespace shoal
