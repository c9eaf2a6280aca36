#pragma once

#include <cstdint>
#include <string>

#include "base/per_process.h"
#include "io/file.h"

// Where a checkpoint's files wait until all are written, and the clearing up after a kill. Paths
// are resolved.
namespace shoal {

// The directory "<prefix>_temp_<id>". While this object lives, no process clears it away. It goes
// with the object, and so do any data files at `prefix` that no index names.
class StagingDirectory {
 public:
  static Result<StagingDirectory> Create(const std::string& prefix);

  StagingDirectory(StagingDirectory&& other) noexcept;
  StagingDirectory& operator=(StagingDirectory&&) = delete;
  ~StagingDirectory();

  const std::string& path() const { return path_; }
  // Says that the work at the prefix is complete, which spares the search for stray data files.
  void Finish() { is_finished_ = true; }

 private:
  StagingDirectory(std::string prefix, std::string path, File lock)
      : prefix_(std::move(prefix)), path_(std::move(path)), lock_(std::move(lock)) {}

  std::string prefix_;
  // Empty once moved from.
  std::string path_;
  File lock_;
  bool is_finished_ = false;
  // A forked child leaves its parent's directory alone.
  uint32_t generation_ = ForkGeneration();
};

// Removes from `directory` the staging directories and temporary files whose makers have died.
// Where a lock cannot prove that, as for another host or TensorFlow, they must also have been
// untouched for an hour. Whatever cannot be removed stays.
void RemoveLeftovers(const std::string& directory);

}  // namespace shoal
