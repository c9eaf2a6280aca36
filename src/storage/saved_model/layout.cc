#include "storage/saved_model/layout.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <string>
#include <vector>

namespace shoal::saved_model {

bool StaysInFolder(std::string_view name) {
  if (name.empty() || name.starts_with('/') || name.find('\0') != std::string_view::npos) {
    return false;
  }
  const std::vector<std::string> levels = absl::StrSplit(std::string(name), '/');
  return std::ranges::count(levels, "..") == 0;
}

}  // namespace shoal::saved_model
