#pragma once

#include <string>

#include "shoal/status.h"

namespace shoal {

enum class FileUse {
  // Opening or listing what the path leads to, through any symbolic links. It need not exist.
  kRead,
  // Adding to what the path leads to.
  kAppend,
  // Making, replacing or removing the name itself.
  kReplace,
  kMakeDirectory,
};

// Which files may be used. Every function of this layer that opens, lists, makes or removes a path
// asks the policy of its thread first, so a kernel needs no checks of its own.
class FilePolicy {
 public:
  // Allows everything.
  FilePolicy() = default;
  // Allows everything in one directory, which may be a store's. Fails with kInvalidArgument if
  // `root` is none.
  static Result<FilePolicy> Within(const std::string& root);
  // For the graphs of a guest: a peer that is not the task's own user and has proved no token. It
  // may change checkpoint files only, and use nothing that has a dot-name in its path.
  static FilePolicy ForGuest();

  // Fails with kPermissionDenied.
  Status Check(FileUse use, const std::string& path) const;

 private:
  // Absolute, without links, and with a '/' at its end. Empty if there is none.
  std::string root_;
  bool is_for_guest_ = false;
};

// Gives this thread a policy for as long as it lives. The executor makes one around each op that
// waits for files; an op that opens paths on another thread must take the policy along.
class ScopedFilePolicy {
 public:
  // With null, the process's policy holds.
  explicit ScopedFilePolicy(const FilePolicy* policy);
  ScopedFilePolicy(const ScopedFilePolicy&) = delete;
  ScopedFilePolicy& operator=(const ScopedFilePolicy&) = delete;
  ~ScopedFilePolicy();

  // Null if this thread has none.
  static const FilePolicy* Current();

 private:
  const FilePolicy* const outer_;
};

// Asks this thread's policy or else the process's, which is SHOAL_FILE_ROOT as it was at the first
// call. Fails with kPermissionDenied, or with kInvalidArgument if that root is no directory.
Status CheckFileUse(FileUse use, const std::string& path);

}  // namespace shoal
