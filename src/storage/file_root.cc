#include "storage/file_root.h"

#include <sys/stat.h>

#include <climits>
#include <cstdlib>
#include <optional>

#include "base/errors.h"
#include "storage/file_system.h"

namespace shoal {
namespace {

// Absolute, without links, and with a '/' at its end. Empty if there is nothing at `path`.
std::optional<std::string> RealPath(const std::string& path) {
  char real[PATH_MAX];
  if (realpath(path.empty() ? "." : path.c_str(), real) == nullptr) return std::nullopt;
  return JoinPath(real, "");
}

// Empty if there is none.
Result<std::string> ReadRoot() {
  const char* setting = std::getenv("SHOAL_FILE_ROOT");
  if (setting == nullptr) return std::string();
  const std::optional<std::string> root = RealPath(setting);
  if (*setting != '\0' && root && IsDirectory(*root)) return *root;
  return InvalidArgument("SHOAL_FILE_ROOT or --file-root is '", setting,
                         "', which is no directory");
}

bool IsUnder(const std::string& root, std::string path) {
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

Status Check(const std::string& path, bool is_about_name) {
  static const Result<std::string> kRoot = ReadRoot();
  SHOAL_RETURN_IF_ERROR(kRoot.status());
  if (kRoot->empty()) return OkStatus();
  if (IsUnder(*kRoot, path) && (!is_about_name || IsUnder(*kRoot, DirName(path))))
    return OkStatus();
  return {Code::kPermissionDenied,
          StrCat("'", path, "' leads outside '", *kRoot, "', to which files are confined")};
}

}  // namespace

Status CheckUnderRoot(const std::string& path) { return Check(path, /*is_about_name=*/false); }
Status CheckNameUnderRoot(const std::string& path) { return Check(path, /*is_about_name=*/true); }

}  // namespace shoal
