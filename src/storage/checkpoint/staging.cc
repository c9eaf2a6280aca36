#include "storage/checkpoint/staging.h"

#include <re2/re2.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <optional>
#include <vector>

#include "base/errors.h"
#include "io/file_system.h"
#include "io/object_store.h"
#include "io/temporary_names.h"
#include "io/wall_clock.h"
#include "storage/checkpoint/checkpoint_index.h"

namespace shoal {
namespace {

constexpr std::string_view kStagingLock = "lock";
constexpr double kSecondsUntilAbandoned = 3600;

// A staging directory or a temporary file.
struct Temporary {
  std::string path;
  std::string id;
  // For a directory, the checkpoint that it was to become.
  std::optional<std::string> prefix;
};

// TensorFlow and release 0.1.0 have shorter ids, or none, which a user's own names could resemble.
// Those count only with the names, or the contents, of a checkpoint's files.
struct TemporaryPatterns {
  const RE2 directory{"(?s)(.*)_temp(?:_([0-9a-f]+))?", RE2::Latin1};
  const RE2 file{"(?s)(.*)\\.(?:tmp|tempstate)([0-9a-f]+)", RE2::Latin1};
  const RE2 older_id{"[0-9a-f]{12,32}"};
  const RE2 checkpoint_file{"(?s)checkpoint|.*\\.(index|meta|data-\\d{5}-of-\\d{5})", RE2::Latin1};
  const RE2 shard_file{"part-\\d{5}-of-\\d{5}\\.(index|data-\\d{5}-of-\\d{5})(\\.\\w+)?"};
};

// Empty for a link, a device, or nothing at all.
std::optional<FileInfo> PlainEntry(const std::string& path) {
  struct stat info = {};
  if (!IsObjectPath(path) &&
      (lstat(path.c_str(), &info) != 0 || (!S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode)))) {
    return std::nullopt;
  }
  const Result<FileInfo> found = StatPath(path);
  return found.ok() ? std::optional(*found) : std::nullopt;
}

bool HoldsOnlyShards(const std::string& directory, bool may_be_empty) {
  const auto names = ListDirectory(directory);
  if (!names.ok() || (names->empty() && !may_be_empty)) return false;
  return std::all_of(names->begin(), names->end(), [](const std::string& name) {
    return RE2::FullMatch(name, PerProcess<TemporaryPatterns>().shard_file);
  });
}

std::optional<Temporary> AsTemporary(const std::string& directory, const std::string& name) {
  const TemporaryPatterns& patterns = PerProcess<TemporaryPatterns>();
  const std::string path = JoinPath(directory, name);
  std::string stem;
  std::string id;
  const auto is_of_kind = [&](bool is_directory) {
    const std::optional<FileInfo> entry = PlainEntry(path);
    return entry && entry->is_directory == is_directory;
  };
  if (RE2::FullMatch(name, patterns.file, &stem, &id)) {
    const bool fits = IsTemporaryId(id) || (RE2::FullMatch(id, patterns.older_id) &&
                                            RE2::FullMatch(stem, patterns.checkpoint_file));
    if (fits && is_of_kind(/*is_directory=*/false)) {
      return Temporary{path, id, std::nullopt};
    }
  } else if (RE2::FullMatch(name, patterns.directory, &stem, &id) &&
             is_of_kind(/*is_directory=*/true)) {
    if (IsTemporaryId(id) || HoldsOnlyShards(path, RE2::FullMatch(id, patterns.older_id))) {
      return Temporary{path, id, JoinPath(directory, stem)};
    }
  }
  return std::nullopt;
}

std::vector<Temporary> ListTemporaries(const std::string& directory) {
  std::vector<Temporary> found;
  const auto names = ListDirectory(directory);
  if (!names.ok()) return found;
  for (const std::string& name : *names) {
    if (name.find("_temp") == std::string::npos && name.find(".t") == std::string::npos) continue;
    if (auto temporary = AsTemporary(directory, name)) found.push_back(*std::move(temporary));
  }
  return found;
}

bool ChangedSince(const std::string& path, double time) {
  const std::optional<FileInfo> entry = PlainEntry(path);
  if (!entry || static_cast<double>(entry->modified_nanos) / 1e9 > time) return true;
  if (!entry->is_directory) return false;
  const auto names = ListDirectory(path);
  return !names.ok() || std::any_of(names->begin(), names->end(), [&](const std::string& name) {
    return ChangedSince(JoinPath(path, name), time);
  });
}

// Whoever removes a temporary holds its lock meanwhile, if it has one. A maker that was about to
// take the lock then finds its file gone, and starts again.
struct Abandoned {
  Temporary temporary;
  std::optional<File> lock;
};

std::optional<Abandoned> IfAbandoned(const Temporary& temporary) {
  const bool is_local = IsTemporaryIdOfThisHost(temporary.id);
  const auto is_old = [&] {
    return !ChangedSince(temporary.path, UnixSeconds() - kSecondsUntilAbandoned);
  };
  const bool is_in_store = IsObjectPath(temporary.path);
  if ((!is_local || is_in_store) && !is_old()) return std::nullopt;
  if (is_in_store) return Abandoned{temporary, std::nullopt};
  const std::string lock_path =
      temporary.prefix ? JoinPath(temporary.path, kStagingLock) : temporary.path;
  Result<File> lock = File::OpenForReading(lock_path);
  if (!lock.ok()) {
    if (lock.status().code() != Code::kNotFound) return std::nullopt;
    if (!is_local) return Abandoned{temporary, std::nullopt};
    // Its maker has not made the lock yet, or has died. Making it settles which of us goes on.
    Result<File> made = File::Create(lock_path);
    if (!made.ok()) return std::nullopt;
    return Abandoned{temporary, *std::move(made)};
  }
  const File::LockState state = lock->TryLockShared();
  if (state == File::LockState::kHeldByOther) return std::nullopt;
  if (state == File::LockState::kUnsupported && !is_old()) return std::nullopt;
  return Abandoned{temporary, *std::move(lock)};
}

// The lock goes last, so that a kill meanwhile leaves a directory that is still known as abandoned.
// It is closed before the directory goes, because NFS keeps an open file under another name.
void RemoveStagingDirectory(const std::string& path, std::optional<File> lock) {
  if (const auto names = ListDirectory(path); names.ok()) {
    for (const std::string& name : *names) {
      if (name != kStagingLock) RemoveTree(JoinPath(path, name)).IgnoreError();
    }
  }
  RemovePath(JoinPath(path, kStagingLock)).IgnoreError();
  lock.reset();
  RemovePath(path).IgnoreError();
}

// Data files get their names before the index does, and lose them after it.
void RemoveStrayDataFiles(const std::string& prefix) {
  const DirectoryLock lock(DirName(prefix));
  const auto present = ListDataFiles(prefix);
  if (!present.ok() || present->empty()) return;
  std::optional<std::string> named_ending;
  if (Result<File> file = File::OpenForReading(IndexPath(prefix)); file.ok()) {
    const Result<CheckpointIndex> index = CheckpointIndex::Read(*file);
    if (!index.ok()) return;
    const std::string first = DataPath(prefix, 0, index->num_shards);
    named_ending = first.substr(first.rfind("-of-"));
  } else if (file.status().code() != Code::kNotFound) {
    return;
  }
  for (const std::string& path : *present) {
    if (!named_ending || !path.ends_with(*named_ending)) RemovePath(path).IgnoreError();
  }
}

// Another save to the same prefix may be naming its data files just now.
bool IsOnlyStagingOf(const std::string& prefix, const std::string& staging) {
  const std::vector<Temporary> all = ListTemporaries(DirName(prefix));
  return std::none_of(all.begin(), all.end(), [&](const Temporary& other) {
    return other.prefix && BaseName(*other.prefix) == BaseName(prefix) &&
           BaseName(other.path) != BaseName(staging);
  });
}

}  // namespace

Result<StagingDirectory> StagingDirectory::Create(const std::string& prefix) {
  constexpr int kMaxAttempts = 8;
  for (int attempt = 1;; ++attempt) {
    std::string path = StrCat(prefix, "_temp_", NewTemporaryId());
    SHOAL_RETURN_IF_ERROR(MakeDirectory(path));
    // The tasks may run as other users, and whoever may write beside it may write in it.
    struct stat parent = {};
    if (stat(JoinPath(DirName(prefix), ".").c_str(), &parent) == 0) {
      chmod(path.c_str(), (parent.st_mode & (S_ISGID | S_ISVTX | S_IRWXG | S_IRWXO)) | S_IRWXU);
    }
    Result<File> lock = File::Create(JoinPath(path, kStagingLock));
    if (lock.ok()) {
      // A store has no locks, and there the file only gives the directory its age.
      if (IsObjectPath(path)) SHOAL_RETURN_IF_ERROR(lock->Sync());
      lock->Lock();
      if (lock->IsStillAtPath()) return StagingDirectory(prefix, std::move(path), *std::move(lock));
    }
    // Another process may have taken the new directory for a leftover, before it had its lock.
    RemovePath(path).IgnoreError();
    if (attempt == kMaxAttempts) {
      return lock.ok() ? Aborted("'", path, "' was removed as soon as it was made") : lock.status();
    }
  }
}

StagingDirectory::StagingDirectory(StagingDirectory&& other) noexcept
    : prefix_(std::move(other.prefix_)),
      path_(std::exchange(other.path_, {})),
      lock_(std::move(other.lock_)),
      is_finished_(other.is_finished_),
      generation_(other.generation_) {}

StagingDirectory::~StagingDirectory() {
  if (path_.empty() || generation_ != ForkGeneration()) return;
  try {
    if (!is_finished_ && IsOnlyStagingOf(prefix_, path_)) RemoveStrayDataFiles(prefix_);
    RemoveStagingDirectory(path_, std::move(lock_));
  } catch (const Error&) {
    return;  // A later save clears it up.
  }
}

void RemoveLeftovers(const std::string& directory) {
  const std::vector<Temporary> all = ListTemporaries(directory);
  std::map<std::string, int> stagings;
  for (const Temporary& temporary : all) {
    if (temporary.prefix) ++stagings[*temporary.prefix];
  }
  for (const Temporary& temporary : all) {
    std::optional<Abandoned> abandoned = IfAbandoned(temporary);
    if (!abandoned) continue;
    if (!temporary.prefix) {
      RemovePath(temporary.path).IgnoreError();
      continue;
    }
    if (--stagings[*temporary.prefix] == 0) RemoveStrayDataFiles(*temporary.prefix);
    RemoveStagingDirectory(temporary.path, std::move(abandoned->lock));
  }
}

}  // namespace shoal
