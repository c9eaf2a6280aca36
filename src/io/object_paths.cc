#include "io/object_paths.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <functional>

#include "base/errors.h"
#include "base/module.h"
#include "base/per_process.h"
#include "io/object_store.h"

namespace shoal {
namespace {

// A forked child makes its own, since it cannot share its parent's connections.
struct LoadedStore {
  static Result<ObjectStore*> Load() {
    const Result<void*> make = FindInModule("libshoal_s3.so", "ShoalNewS3Store");
    if (!make.ok()) return make.status().Prefixed("cannot load the module for s3:// paths: ");
    return reinterpret_cast<ObjectStore* (*)()>(*make)();
  }

  const Result<ObjectStore*> store = Load();
};

bool IsBucket(std::string_view path) {
  return path.find('/', kObjectScheme.size()) == std::string_view::npos;
}

std::string WithoutSlash(const std::string& path) {
  return path.ends_with('/') ? path.substr(0, path.size() - 1) : path;
}

Status Missing(const std::string& path) { return NotFound("there is no '", path, "'"); }

}  // namespace

Result<ObjectStore*> ObjectStore::Get() { return PerProcess<LoadedStore>().store; }

namespace objects {

Result<std::string> Normalized(std::string_view path) {
  std::string normal;
  for (const absl::string_view level :
       absl::StrSplit(std::string(path.substr(kObjectScheme.size())), '/')) {
    if (level == "..") return InvalidArgument("'", path, "' has '..', which a store does not know");
    const auto fits_bucket = [](char c) {
      return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_';
    };
    if (normal.empty() && (level.empty() || !absl::ascii_isalnum(level[0]) ||
                           !std::ranges::all_of(level, fits_bucket))) {
      return InvalidArgument("'", path, "' does not start with the name of a bucket");
    }
    if (level.empty() || level == ".") continue;
    normal.append(normal.empty() ? kObjectScheme : "/").append(level.data(), level.size());
  }
  return path.ends_with('/') ? normal + '/' : normal;
}

Result<FileInfo> Stat(const std::string& path) {
  SHOAL_ASSIGN_OR_RETURN(ObjectStore * store, ObjectStore::Get());
  Result<FileInfo> file = Missing(path);
  if (!path.ends_with('/') && !IsBucket(path)) {
    const Result<ObjectStore::Info> info = store->Stat(path);
    if (!info.ok() && info.status().code() != Code::kNotFound) return info.status();
    // Some stores answer for a directory as for an empty object.
    if (info.ok()) file = FileInfo{info->size, info->modified_nanos, false};
    if (info.ok() && info->size > 0) return file;
  }
  SHOAL_ASSIGN_OR_RETURN(const bool is_directory, objects::IsDirectory(path));
  return is_directory ? FileInfo{.is_directory = true} : file;
}

Result<bool> IsDirectory(const std::string& path) {
  SHOAL_ASSIGN_OR_RETURN(ObjectStore * store, ObjectStore::Get());
  const auto some = store->List(JoinPath(path, ""), /*is_deep=*/false, 1);
  if (some.ok()) return !some->empty() || IsBucket(WithoutSlash(path));
  if (some.status().code() == Code::kNotFound) return false;
  return some.status();
}

Status MakeDirectory(const std::string& path) {
  SHOAL_ASSIGN_OR_RETURN(ObjectStore * store, ObjectStore::Get());
  if (IsBucket(WithoutSlash(path))) return NotFound("there is no bucket '", path, "'");
  return store->Write(JoinPath(path, ""), 0, nullptr);
}

Result<std::vector<std::string>> ListDirectory(const std::string& path) {
  SHOAL_ASSIGN_OR_RETURN(ObjectStore * store, ObjectStore::Get());
  SHOAL_ASSIGN_OR_RETURN(auto names, store->List(JoinPath(path, ""), /*is_deep=*/false, 0));
  if (names.empty() && !IsBucket(WithoutSlash(path))) return Missing(path);
  for (std::string& name : names) name = WithoutSlash(name);
  std::erase_if(names, [](const std::string& x) { return x.empty() || x == "." || x == ".."; });
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

Status Copy(const std::string& from, const std::string& to) {
  SHOAL_ASSIGN_OR_RETURN(ObjectStore * store, ObjectStore::Get());
  return store->Copy(from, to);
}

Status Rename(const std::string& from, const std::string& to) {
  if (!IsObjectPath(from) || !IsObjectPath(to)) {
    return InvalidArgument("cannot rename '", from, "' to '", to, "': copy it, and remove it");
  }
  SHOAL_ASSIGN_OR_RETURN(ObjectStore * store, ObjectStore::Get());
  SHOAL_ASSIGN_OR_RETURN(const FileInfo info, Stat(from));
  if (WithoutSlash(from) == WithoutSlash(to)) return OkStatus();
  if (!info.is_directory) {
    SHOAL_RETURN_IF_ERROR(store->Copy(from, to));
    return store->Remove(from);
  }
  if (const auto there = objects::ListDirectory(to);
      (there.ok() && !there->empty()) || to.starts_with(JoinPath(from, ""))) {
    return FailedPrecondition("cannot rename '", from, "' to '", to,
                              "', which is not empty or lies within it");
  }
  SHOAL_ASSIGN_OR_RETURN(auto names, store->List(JoinPath(from, ""), /*is_deep=*/true, 0));
  std::ranges::stable_sort(names, std::greater(),
                           [](const std::string& name) { return std::ranges::count(name, '/'); });
  for (const std::string& name : names) {
    const std::string target = JoinPath(to, "") + name;
    SHOAL_RETURN_IF_ERROR(target.ends_with('/') ? store->Write(target, 0, nullptr)
                                                : store->Copy(JoinPath(from, "") + name, target));
  }
  return objects::RemoveTree(from);
}

Status RemoveFile(const std::string& path) {
  SHOAL_ASSIGN_OR_RETURN(ObjectStore * store, ObjectStore::Get());
  SHOAL_ASSIGN_OR_RETURN(const FileInfo info, Stat(path));
  return info.is_directory ? FailedPrecondition("'", path, "' is a directory")
                           : store->Remove(path);
}

Status RemoveEmptyDirectory(const std::string& path) {
  SHOAL_ASSIGN_OR_RETURN(ObjectStore * store, ObjectStore::Get());
  SHOAL_ASSIGN_OR_RETURN(const std::vector<std::string> names, objects::ListDirectory(path));
  if (!names.empty() || IsBucket(WithoutSlash(path))) {
    return FailedPrecondition("'", path, "' is not empty, or is a bucket");
  }
  return store->Remove(JoinPath(path, ""));
}

Status RemoveTree(const std::string& path) {
  SHOAL_ASSIGN_OR_RETURN(ObjectStore * store, ObjectStore::Get());
  const std::string prefix = JoinPath(path, "");
  SHOAL_ASSIGN_OR_RETURN(const auto names, store->List(prefix, /*is_deep=*/false, 0));
  if (names.empty() && !IsBucket(WithoutSlash(path))) return objects::RemoveFile(path);
  for (const std::string& name : names) {
    if (name.empty()) continue;
    const Status removed =
        name.ends_with('/') ? objects::RemoveTree(prefix + name) : store->Remove(prefix + name);
    // A store that keeps real directories may list one that holds no key.
    if (removed.code() != Code::kNotFound) SHOAL_RETURN_IF_ERROR(removed);
    if (!removed.ok()) SHOAL_RETURN_IF_ERROR(store->Remove(prefix + name));
  }
  return IsBucket(WithoutSlash(path)) ? OkStatus() : store->Remove(prefix);
}

}  // namespace objects
}  // namespace shoal
