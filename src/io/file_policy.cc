#include "io/file_policy.h"

#include <sys/stat.h>

#include <climits>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <string_view>
#include <utility>

#include "base/errors.h"
#include "io/file_system.h"
#include "io/object_store.h"

namespace shoal {
namespace {

constinit thread_local const FilePolicy* policy_of_thread = nullptr;

// Absolute, without links, and with a '/' at its end. Empty if there is nothing at `path`.
std::optional<std::string> RealPath(const std::string& path) {
  char real[PATH_MAX];
  if (realpath(path.empty() ? "." : path.c_str(), real) == nullptr) return std::nullopt;
  return JoinPath(real, "");
}

bool IsUnder(const std::string& root, std::string path) {
  if (IsObjectPath(root) || IsObjectPath(path)) return JoinPath(path, "").starts_with(root);
  // A path that does not exist yet will lie below the last of its directories that does.
  while (true) {
    if (const std::optional<std::string> real = RealPath(path)) return real->starts_with(root);
    struct stat link = {};
    const bool dangles = lstat(path.c_str(), &link) == 0;
    if (dangles || path.size() >= PATH_MAX || BaseName(path) == ".." || DirName(path) == path)
      return false;
    path = DirName(path);
  }
}

// Whether `path` passes through a dot-name or /proc, as it is written or by way of a link.
bool PassesPrivatePlace(std::string path) {
  if (path.size() >= PATH_MAX) return true;
  while (true) {
    const std::string name = BaseName(path);
    if (name.starts_with('.') && name != "." && name != "..") return true;
    if (const std::optional<std::string> real = RealPath(path)) {
      if (real->starts_with("/proc/") || real->find("/.") != std::string::npos) return true;
    } else if (struct stat link = {}; lstat(path.c_str(), &link) == 0) {
      return true;  // There is no telling where it leads.
    }
    if (DirName(path) == path) return false;
    path = DirName(path);
  }
}

// Takes `mark` and the digits after it off the end of `name`, if that is how it ends.
bool DropNumber(std::string_view& name, std::string_view mark) {
  const std::string_view rest = name.substr(0, name.find_last_not_of("0123456789") + 1);
  if (rest.size() == name.size() || !rest.ends_with(mark)) return false;
  name = rest.substr(0, rest.size() - mark.size());
  return true;
}

// Other programs call their files *.index too.
bool EndsAsCheckpointIndex(const std::string& path) {
  constexpr std::string_view kTableMagic = "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
  std::string end(kTableMagic.size(), '\0');
  std::ifstream(path, std::ios::binary)
      .seekg(-std::ssize(end), std::ios::end)
      .read(end.data(), std::ssize(end));
  return end == kTableMagic;
}

// An index or a data file, perhaps under its temporary name, or the folder that stages a save.
bool IsCheckpointPart(const std::string& path) {
  struct stat found = {};
  const bool exists = stat(path.c_str(), &found) == 0;
  const std::string base = BaseName(path);
  if (exists && S_ISDIR(found.st_mode)) return base.find("_temp") != std::string::npos;
  if (exists && !S_ISREG(found.st_mode)) return false;
  std::string_view name = base;
  const bool is_temporary = DropNumber(name, ".tmp") || DropNumber(name, ".tempstate");
  if (name.ends_with(".index"))
    return is_temporary || !exists || found.st_size == 0 || EndsAsCheckpointIndex(path);
  return DropNumber(name, "-of-") && DropNumber(name, ".data-");
}

bool IsDeviceOrPipe(const std::string& path) {
  struct stat found = {};
  return stat(path.c_str(), &found) == 0 && !S_ISREG(found.st_mode) && !S_ISDIR(found.st_mode);
}

Status CheckForGuest(FileUse use, const std::string& path) {
  const auto refuse = [&](std::string_view rule) {
    return Status(Code::kPermissionDenied,
                  StrCat("'", path, "' is refused: a peer on another host, or of another user, ",
                         rule, ". To allow it, set SHOAL_FILE_ROOT for this task, or the same ",
                         "SHOAL_TOKEN for every task and client"));
  };
  if (IsObjectPath(path)) return refuse("may not use this task's access to object stores");
  if (PassesPrivatePlace(path) || IsDeviceOrPipe(path))
    return refuse("may use no dot-folder, dot-file, device or file of /proc");
  if (use == FileUse::kAppend || (use == FileUse::kReplace && !IsCheckpointPart(path)))
    return refuse("may write and remove only checkpoint files");
  return OkStatus();
}

Result<FilePolicy> PolicyOfProcess() {
  const char* root = std::getenv("SHOAL_FILE_ROOT");
  return root == nullptr ? FilePolicy() : FilePolicy::Within(root);
}

}  // namespace

Result<FilePolicy> FilePolicy::Within(const std::string& root) {
  std::optional<std::string> real = RealPath(root);
  if (IsObjectPath(root)) {
    SHOAL_ASSIGN_OR_RETURN(const std::string resolved, ResolvePath(root));
    real = JoinPath(resolved, "");
  } else if (root.empty() || !real || !IsDirectory(*real))
    return InvalidArgument("SHOAL_FILE_ROOT or --file-root is '", root, "', which is no directory");
  FilePolicy policy;
  policy.root_ = *std::move(real);
  return policy;
}

FilePolicy FilePolicy::ForGuest() {
  FilePolicy policy;
  policy.is_for_guest_ = true;
  return policy;
}

Status FilePolicy::Check(FileUse use, const std::string& path) const {
  if (is_for_guest_) return CheckForGuest(use, path);
  const bool is_about_name = use == FileUse::kReplace || use == FileUse::kMakeDirectory;
  if (root_.empty() || (IsUnder(root_, path) && (!is_about_name || IsUnder(root_, DirName(path)))))
    return OkStatus();
  return {Code::kPermissionDenied,
          StrCat("'", path, "' leads outside '", root_, "', to which files are confined")};
}

ScopedFilePolicy::ScopedFilePolicy(const FilePolicy* policy)
    : outer_(std::exchange(policy_of_thread, policy)) {}

ScopedFilePolicy::~ScopedFilePolicy() { policy_of_thread = outer_; }

const FilePolicy* ScopedFilePolicy::Current() { return policy_of_thread; }

Status CheckFileUse(FileUse use, const std::string& path) {
  if (policy_of_thread != nullptr) return policy_of_thread->Check(use, path);
  // Never destroyed: threads write files during exit.
  static const Result<FilePolicy>& of_process = *new Result<FilePolicy>(PolicyOfProcess());
  SHOAL_RETURN_IF_ERROR(of_process.status());
  return of_process->Check(use, path);
}

}  // namespace shoal
