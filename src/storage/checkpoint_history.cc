#include <sys/stat.h>

#include <algorithm>

#include "base/errors.h"
#include "base/log.h"
#include "shoal/checkpoint.h"
#include "storage/checkpoint_index.h"
#include "storage/file_system.h"
#include "storage/wall_clock.h"

namespace shoal {
namespace {

constexpr double kSecondsPerHour = 3600;

std::string LocalIndexPath(const std::string& prefix) {
  return IndexPath(LocalPath(prefix).ValueOrThrow());
}

}  // namespace

bool CheckpointExists(const std::string& prefix) { return PathExists(LocalIndexPath(prefix)); }

void RemoveCheckpoint(const std::string& prefix, const std::string& meta_graph_suffix) {
  const std::string local = LocalPath(prefix).ValueOrThrow();
  if (!IsDirectory(DirName(local))) return;
  RemovePath(IndexPath(local)).ThrowIfError();
  RemovePath(StrCat(local, ".", meta_graph_suffix)).ThrowIfError();
  for (const std::string& path : ListDataFiles(local).ValueOrThrow()) {
    RemovePath(path).ThrowIfError();
  }
}

CheckpointHistory::CheckpointHistory(const RetentionOptions& options)
    : options_(options),
      next_kept_time_(UnixSeconds() + options.keep_every_hours * kSecondsPerHour) {}

void CheckpointHistory::Record(const std::string& prefix, const std::string& state_file,
                               const std::string& meta_graph_suffix) {
  const std::string directory = DirName(prefix);
  if (!CheckpointExists(prefix)) {
    Log(LogLevel::kWarning, "the checkpoint '", prefix, "' was saved, but host ", HostName(),
        " cannot see it, and so cannot restore it. The session's tasks and its client must share '",
        directory, "'");
  }
  std::vector<Entry> kept = entries_;
  std::vector<Entry> expired;
  if (options_.max_to_keep > 0) {
    // An older entry may be this very checkpoint under another spelling, which must not expire.
    std::erase_if(kept, [&](const Entry& entry) {
      return entry.prefix == prefix ||
             IsSameFile(LocalIndexPath(entry.prefix), LocalIndexPath(prefix));
    });
    kept.push_back({prefix, UnixSeconds()});
    if (kept.size() > static_cast<size_t>(options_.max_to_keep)) {
      expired.assign(kept.begin(), kept.end() - options_.max_to_keep);
      kept.erase(kept.begin(), kept.end() - options_.max_to_keep);
    }
  }

  CheckpointState state = {.latest = prefix};
  for (const Entry& entry : kept) state.all.push_back(entry.prefix);
  WriteCheckpointState(directory, CheckpointStateToStore(directory, state, options_.relative_paths),
                       state_file);
  entries_ = std::move(kept);

  for (const Entry& entry : expired) {
    if (entry.time > next_kept_time_) {
      next_kept_time_ += options_.keep_every_hours * kSecondsPerHour;
      continue;
    }
    try {
      RemoveCheckpoint(entry.prefix, meta_graph_suffix);
    } catch (const Error& error) {
      Log(LogLevel::kWarning, "an old checkpoint stays: ", error.status().message());
    }
  }
}

void CheckpointHistory::Recover(const std::vector<std::string>& prefixes) {
  entries_.clear();
  for (const std::string& prefix : prefixes) {
    struct stat info = {};
    if (stat(LocalIndexPath(prefix).c_str(), &info) == 0) {
      entries_.push_back({prefix, static_cast<double>(info.st_mtime)});
    }
  }
}

}  // namespace shoal
