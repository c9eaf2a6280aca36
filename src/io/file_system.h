#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "shoal/status.h"

// Paths and directories on this host, or in an object store (see object_paths.h). Every failure
// names its path.
namespace shoal {

// What this layer calls `path`: without "file://", or an "s3://" path in its normal form. Fails for
// any other scheme, and for a NUL byte.
Result<std::string> ResolvePath(std::string_view path);

// All before the last '/', which is "" if there is none and "/" for a file in the root.
std::string DirName(std::string_view path);
std::string BaseName(std::string_view path);
// `name` itself if it is absolute.
std::string JoinPath(std::string_view directory, std::string_view name);

std::string HostName();

// The current errno, as "cannot <action> '<path>': <reason>". If the path's directory is missing,
// it says so and names this host.
Status FileError(std::string_view action, const std::string& path);

struct FileInfo {
  uint64_t size = 0;
  // Unix time.
  int64_t modified_nanos = 0;
  bool is_directory = false;
};

// The functions below take resolved paths; an empty directory is the current one. Those that give a
// bool throw Error if a store does not answer, which must not pass for "no".
Result<FileInfo> StatPath(const std::string& path);
bool PathExists(const std::string& path);
bool IsDirectory(const std::string& path);
bool IsSameFile(const std::string& a, const std::string& b);
bool IsSameDirectory(const std::string& a, const std::string& b);
// Both succeed if it exists. The first creates only the last level.
Status MakeDirectory(const std::string& path);
Status MakeDirectories(const std::string& path);
// The names in it, sorted.
Result<std::vector<std::string>> ListDirectory(const std::string& directory);
// Makes the names in it survive a power cut.
Status SyncDirectory(const std::string& directory);
Status RenameFile(const std::string& from, const std::string& to);
// Removes a file or an empty directory. Succeeds if there is none.
Status RemovePath(const std::string& path);
// Fails on anything else, even a link to one.
Status RemoveEmptyDirectory(const std::string& path);
// These two fail if there is none. A symbolic link is removed, and never followed.
Status RemoveFile(const std::string& path);
Status RemoveTree(const std::string& path);

// The paths that fit a pattern of *, ? and [...], sorted. A wildcard matches a leading dot too.
Result<std::vector<std::string>> MatchingPaths(std::string_view pattern);

}  // namespace shoal
