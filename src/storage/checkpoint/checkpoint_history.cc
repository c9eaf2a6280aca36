#include <algorithm>
#include <cmath>
#include <mutex>

#include "base/errors.h"
#include "base/log.h"
#include "base/per_process.h"
#include "io/file_policy.h"
#include "io/file_system.h"
#include "io/wall_clock.h"
#include "shoal/checkpoint.h"
#include "storage/checkpoint/checkpoint_index.h"
#include "storage/checkpoint/delta_files.h"
#include "storage/checkpoint/staging.h"

namespace shoal {
namespace {

constexpr double kSecondsPerHour = 3600;

// Guards every history. A forked child gets a new one, which no vanished thread holds.
struct HistoryMutex : std::mutex {};

std::string ResolvedIndexPath(const std::string& prefix) {
  return IndexPath(ResolvePath(prefix).ValueOrThrow());
}

// Under any spelling of either.
bool IsInDirectory(const std::string& prefix, const std::string& directory) {
  const Result<std::string> local = ResolvePath(prefix);
  return local.ok() && IsSameDirectory(DirName(*local), directory);
}

void RemoveExpired(const std::string& prefix, const std::string& meta_graph_suffix) {
  // If a kill interrupts the removal, this has the next save finish it. A full disk may refuse it.
  Result<StagingDirectory> marker = StagingDirectory::Create(ResolvePath(prefix).ValueOrThrow());
  try {
    RemoveCheckpoint(prefix, meta_graph_suffix);
  } catch (const Error& error) {
    Log(LogLevel::kWarning, "an old checkpoint stays: ", error.status().message());
  }
  if (marker.ok()) marker->Finish();
}

}  // namespace

bool CheckpointExists(const std::string& prefix) { return PathExists(ResolvedIndexPath(prefix)); }

void RemoveCheckpoint(const std::string& prefix, const std::string& meta_graph_suffix) {
  const std::string local = ResolvePath(prefix).ValueOrThrow();
  if (!IsDirectory(DirName(local))) return;
  RemoveDeltas(local).ThrowIfError();
  RemovePath(StrCat(local, ".", meta_graph_suffix)).ThrowIfError();
  RemovePath(IndexPath(local)).ThrowIfError();
  for (const std::string& path : ListDataFiles(local).ValueOrThrow()) {
    RemovePath(path).ThrowIfError();
  }
}

CheckpointHistory::CheckpointHistory(const RetentionOptions& options)
    : options_(options),
      next_kept_time_(UnixSeconds() + options.keep_every_hours * kSecondsPerHour) {}

void CheckpointHistory::Record(const std::string& prefix, const std::string& state_file,
                               const std::string& meta_graph_suffix) {
  if (!CheckpointExists(prefix)) {
    throw Error(NotFound("host ", HostName(), " has no checkpoint '", prefix, "' to record"));
  }
  for (const std::string& expired : Advance(prefix, state_file)) {
    RemoveExpired(expired, meta_graph_suffix);
  }
}

std::vector<std::string> CheckpointHistory::Advance(const std::string& prefix,
                                                    const std::string& state_file) {
  const std::string directory = DirName(prefix);
  const std::string local_directory = DirName(ResolvePath(prefix).ValueOrThrow());
  const std::lock_guard lock(PerProcess<HistoryMutex>());
  // The positions of the entries in this directory.
  std::vector<size_t> here;
  if (options_.max_to_keep > 0) {
    // An older entry may be this very checkpoint under another spelling, which must not expire.
    std::erase_if(entries_, [&](const Entry& entry) {
      return BaseName(entry.prefix) == BaseName(prefix) &&
             IsInDirectory(entry.prefix, local_directory);
    });
    entries_.push_back({prefix, UnixSeconds()});
  }
  for (size_t i = 0; i < entries_.size(); ++i) {
    if (IsInDirectory(entries_[i].prefix, local_directory)) here.push_back(i);
  }
  const size_t limit = options_.max_to_keep > 0 ? options_.max_to_keep : here.size();
  const size_t excess = here.size() - std::min(limit, here.size());

  CheckpointState state = {.latest = prefix};
  for (size_t i = excess; i < here.size(); ++i) state.all.push_back(entries_[here[i]].prefix);
  // If this fails, the new entry stays and none expires.
  WriteCheckpointState(directory, CheckpointStateToStore(directory, state, options_.relative_paths),
                       state_file);

  std::vector<std::string> expired;
  for (size_t i = 0; i < excess; ++i) {
    Entry& entry = entries_[here[i]];
    if (entry.time > next_kept_time_) {
      next_kept_time_ += options_.keep_every_hours * kSecondsPerHour;
    } else {
      expired.push_back(std::move(entry.prefix));
    }
  }
  for (size_t i = excess; i-- > 0;) entries_.erase(entries_.begin() + std::ptrdiff_t(here[i]));
  // A prefix that was recovered twice may be among those that stay, too.
  std::erase_if(expired, [&](const std::string& old) {
    return std::any_of(state.all.begin(), state.all.end(),
                       [&](const std::string& kept) { return BaseName(kept) == BaseName(old); });
  });
  return expired;
}

void CheckpointHistory::Recover(const std::vector<std::string>& prefixes) {
  std::vector<Entry> found;
  for (const std::string& prefix : prefixes) {
    const Result<std::string> local = ResolvePath(prefix);
    if (!local.ok()) continue;
    const FilePolicy allows_all;
    const ScopedFilePolicy unconfined(&allows_all);
    if (const Result<FileInfo> info = StatPath(IndexPath(*local)); info.ok()) {
      found.push_back({prefix, std::floor(static_cast<double>(info->modified_nanos) / 1e9)});
    }
  }
  set_entries(std::move(found));
}

std::vector<CheckpointHistory::Entry> CheckpointHistory::entries() const {
  const std::lock_guard lock(PerProcess<HistoryMutex>());
  return entries_;
}

void CheckpointHistory::set_entries(std::vector<Entry> entries) {
  const std::lock_guard lock(PerProcess<HistoryMutex>());
  entries_ = std::move(entries);
}

}  // namespace shoal
