#pragma once

#include <string>
#include <vector>

#include "io/file_system.h"

// A store as a file system: what file_system.h does for an object's path, once the policy has
// allowed it. A directory is a prefix that some key has; an empty one is the object "<path>/".
namespace shoal::objects {

// Without empty levels and ".". Fails with kInvalidArgument for ".." and for a bad bucket.
Result<std::string> Normalized(std::string_view path);
Result<FileInfo> Stat(const std::string& path);
Result<bool> IsDirectory(const std::string& path);
Status MakeDirectory(const std::string& path);
Result<std::vector<std::string>> ListDirectory(const std::string& path);
Status Copy(const std::string& from, const std::string& to);
// A copy and a removal. A directory's own files go last, after those of its subdirectories.
Status Rename(const std::string& from, const std::string& to);
Status RemoveFile(const std::string& path);
Status RemoveEmptyDirectory(const std::string& path);
Status RemoveTree(const std::string& path);

}  // namespace shoal::objects
