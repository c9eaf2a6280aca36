#include "io/file_system.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <system_error>

#include "base/errors.h"
#include "io/file_policy.h"
#include "io/object_paths.h"
#include "io/object_store.h"
#include "io/temporary_names.h"

namespace shoal {
namespace {

const char* OrCurrent(const std::string& directory) {
  return directory.empty() ? "." : directory.c_str();
}

Code CodeOf(int error) {
  switch (error) {
    case ENOENT:
      return Code::kNotFound;
    case EEXIST:
      return Code::kAlreadyExists;
    case EACCES:
    case EPERM:
    case EROFS:
      return Code::kPermissionDenied;
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
    case EMFILE:
    case ENFILE:
    case ENOMEM:
      return Code::kResourceExhausted;
    case EISDIR:
    case ENOTDIR:
    case ENOTEMPTY:
      return Code::kFailedPrecondition;
    case EINVAL:
    case ENAMETOOLONG:
      return Code::kInvalidArgument;
    default:
      return Code::kUnknown;
  }
}

bool HasWildcard(std::string_view level) {
  return level.find_first_of("*?[\\") != std::string_view::npos;
}

// Adds the entries of `directory` that fit one level of a pattern.
Status AddMatches(const std::string& directory, const std::string& level,
                  std::vector<std::string>& matches) {
  if (!HasWildcard(level)) {
    matches.push_back(JoinPath(directory, level));
    return OkStatus();
  }
  if (!IsDirectory(directory)) return OkStatus();
  const auto names = ListDirectory(directory);
  if (!names.ok()) {
    return names.status().code() == Code::kPermissionDenied ? OkStatus() : names.status();
  }
  for (const std::string& name : *names) {
    if (fnmatch(level.c_str(), name.c_str(), 0) == 0) matches.push_back(JoinPath(directory, name));
  }
  return OkStatus();
}

}  // namespace

Result<std::string> ResolvePath(std::string_view path) {
  if (const size_t nul = path.find('\0'); nul != std::string_view::npos) {
    return InvalidArgument("a path has a NUL byte after '", path.substr(0, nul), "'");
  }
  const size_t end = path.find("://");
  const std::string_view scheme = path.substr(0, end);
  const auto is_alphanumeric = [](unsigned char c) { return std::isalnum(c) != 0; };
  if (end == std::string_view::npos ||
      !std::all_of(scheme.begin(), scheme.end(), is_alphanumeric)) {
    return std::string(path);
  }
  if (IsObjectPath(path)) return objects::Normalized(path);
  if (scheme == "file") return std::string(path.substr(end + 3));
  return Unimplemented("cannot use '", path, "': Shoal has no '", scheme,
                       "' file system. Mount it, and give a local path");
}

std::string DirName(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return "";
  return std::string(path.substr(0, std::max<size_t>(slash, 1)));
}

std::string BaseName(std::string_view path) {
  return std::string(path.substr(path.rfind('/') + 1));
}

std::string JoinPath(std::string_view directory, std::string_view name) {
  if (directory.empty() || name.starts_with('/') || IsObjectPath(name)) return std::string(name);
  return StrCat(directory, directory.ends_with('/') ? "" : "/", name);
}

std::string HostName() {
  char name[256] = {};
  return gethostname(name, sizeof(name) - 1) == 0 ? name : "localhost";
}

Status FileError(std::string_view action, const std::string& path) {
  const int error = errno;
  std::string reason = std::generic_category().message(error);
  if (IsObjectPath(path)) reason += " (in the local file for its upload, which TMPDIR places)";
  if (error == ENOENT && !IsObjectPath(path) && !IsDirectory(DirName(path))) {
    reason = StrCat("host ", HostName(), " has no directory '", DirName(path), "'");
    if (IsStagingPath(path)) {
      reason += ". The tasks and their client must see checkpoints on one shared file system";
    }
  }
  return {CodeOf(error), StrCat("cannot ", action, " '", path, "': ", reason)};
}

Result<FileInfo> StatPath(const std::string& path) {
  SHOAL_RETURN_IF_ERROR(CheckFileUse(FileUse::kRead, path));
  if (IsObjectPath(path)) return objects::Stat(path);
  struct stat info = {};
  if (stat(path.c_str(), &info) != 0) return FileError("find", path);
  return FileInfo{static_cast<uint64_t>(info.st_size),
                  info.st_mtim.tv_sec * 1'000'000'000 + info.st_mtim.tv_nsec,
                  S_ISDIR(info.st_mode)};
}

bool PathExists(const std::string& path) {
  if (IsObjectPath(path)) {
    const Status found = StatPath(path).status();
    if (found.code() != Code::kNotFound) found.ThrowIfError();
    return found.ok();
  }
  return access(path.c_str(), F_OK) == 0 && CheckFileUse(FileUse::kRead, path).ok();
}

bool IsDirectory(const std::string& path) {
  if (IsObjectPath(path)) {
    CheckFileUse(FileUse::kRead, path).ThrowIfError();
    return objects::IsDirectory(path).ValueOrThrow();
  }
  struct stat info = {};
  return stat(OrCurrent(path), &info) == 0 && S_ISDIR(info.st_mode);
}

bool IsSameFile(const std::string& a, const std::string& b) {
  if (IsObjectPath(a) || IsObjectPath(b)) return JoinPath(a, "") == JoinPath(b, "");
  struct stat first = {};
  struct stat second = {};
  return stat(a.c_str(), &first) == 0 && stat(b.c_str(), &second) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

bool IsSameDirectory(const std::string& a, const std::string& b) {
  return a == b || IsSameFile(OrCurrent(a), OrCurrent(b));
}

Status MakeDirectory(const std::string& path) {
  if (IsDirectory(path)) return OkStatus();
  SHOAL_RETURN_IF_ERROR(CheckFileUse(FileUse::kMakeDirectory, path));
  if (IsObjectPath(path)) return objects::MakeDirectory(path);
  if (mkdir(path.c_str(), 0777) == 0) return SyncDirectory(DirName(path));
  // Another task may have been faster.
  const Status failure = FileError("create the directory", path);
  return IsDirectory(path) ? OkStatus() : failure;
}

Status MakeDirectories(const std::string& path) {
  if (IsObjectPath(path)) return MakeDirectory(path);
  for (size_t end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1)) {
    SHOAL_RETURN_IF_ERROR(MakeDirectory(path.substr(0, end)));
  }
  return MakeDirectory(path);
}

Result<std::vector<std::string>> ListDirectory(const std::string& directory) {
  SHOAL_RETURN_IF_ERROR(CheckFileUse(FileUse::kRead, directory));
  if (IsObjectPath(directory)) return objects::ListDirectory(directory);
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(opendir(OrCurrent(directory)), closedir);
  if (stream == nullptr) return FileError("list", directory);
  std::vector<std::string> names;
  while (const dirent* entry = readdir(stream.get())) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  std::sort(names.begin(), names.end());
  return names;
}

Status SyncDirectory(const std::string& directory) {
  if (IsObjectPath(directory)) return OkStatus();
  // A directory may be writable yet unreadable, and some file systems cannot sync one.
  const int descriptor = open(OrCurrent(directory), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return errno == EACCES ? OkStatus() : FileError("open", directory);
  const bool synced = fsync(descriptor) == 0 || errno == EINVAL || errno == ENOTSUP;
  Status status = synced ? OkStatus() : FileError("sync", directory);
  close(descriptor);
  return status;
}

Status RenameFile(const std::string& from, const std::string& to) {
  SHOAL_RETURN_IF_ERROR(CheckFileUse(FileUse::kReplace, from));
  SHOAL_RETURN_IF_ERROR(CheckFileUse(FileUse::kReplace, to));
  if (IsObjectPath(from) || IsObjectPath(to)) return objects::Rename(from, to);
  if (std::rename(from.c_str(), to.c_str()) == 0) return OkStatus();
  return FileError(StrCat("rename '", from, "' to"), to);
}

Status RemovePath(const std::string& path) {
  SHOAL_RETURN_IF_ERROR(CheckFileUse(FileUse::kReplace, path));
  if (IsObjectPath(path)) {
    Status removed = objects::RemoveFile(path);
    if (removed.code() == Code::kFailedPrecondition) removed = objects::RemoveEmptyDirectory(path);
    return removed.code() == Code::kNotFound ? OkStatus() : removed;
  }
  return std::remove(path.c_str()) == 0 || errno == ENOENT ? OkStatus() : FileError("remove", path);
}

Status RemoveFile(const std::string& path) {
  SHOAL_RETURN_IF_ERROR(CheckFileUse(FileUse::kReplace, path));
  if (IsObjectPath(path)) return objects::RemoveFile(path);
  return unlink(path.c_str()) == 0 ? OkStatus() : FileError("remove", path);
}

Status RemoveEmptyDirectory(const std::string& path) {
  SHOAL_RETURN_IF_ERROR(CheckFileUse(FileUse::kReplace, path));
  if (IsObjectPath(path)) return objects::RemoveEmptyDirectory(path);
  return rmdir(path.c_str()) == 0 ? OkStatus() : FileError("remove", path);
}

Status RemoveTree(const std::string& path) {
  SHOAL_RETURN_IF_ERROR(CheckFileUse(FileUse::kReplace, path));
  if (IsObjectPath(path)) return objects::RemoveTree(path);
  // With a slash at its end, a link's name would stand for what the link leads to.
  const std::string name = path.substr(0, path.find_last_not_of('/') + 1);
  std::error_code error;
  const bool found = std::filesystem::remove_all(name, error) != 0;
  if (found && !error) return OkStatus();
  errno = error ? error.value() : ENOENT;
  return FileError("remove", path);
}

Result<std::vector<std::string>> MatchingPaths(std::string_view pattern) {
  SHOAL_ASSIGN_OR_RETURN(const std::string local, ResolvePath(pattern));
  std::vector<std::string> paths;
  if (local.empty()) return paths;
  const bool is_in_store = IsObjectPath(local);
  const size_t root =
      is_in_store ? std::min(local.find('/', kObjectScheme.size()), local.size()) : 0;
  paths.emplace_back(local.starts_with('/') ? "/" : local.substr(0, root));
  for (size_t begin = root; begin < local.size();) {
    const size_t end = std::min(local.find('/', begin), local.size());
    if (end > begin) {
      std::vector<std::string> matches;
      for (const std::string& directory : paths) {
        SHOAL_RETURN_IF_ERROR(AddMatches(directory, local.substr(begin, end - begin), matches));
      }
      paths = std::move(matches);
    }
    begin = end + 1;
  }
  // What a store has just listed is there.
  if (!is_in_store || !HasWildcard(BaseName(local))) {
    std::erase_if(paths, [](const std::string& path) { return !PathExists(path); });
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

}  // namespace shoal
