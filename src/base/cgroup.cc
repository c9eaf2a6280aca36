#include "base/cgroup.h"

#include <absl/algorithm/container.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <fstream>
#include <vector>

namespace shoal {
namespace {

// Whether a comma-separated list names `controller`.
bool ListsController(const std::string& list, const std::string& controller) {
  return absl::c_linear_search(absl::StrSplit(list, ','), controller);
}

// The process's group in the version 1 hierarchy of `controller` or, if that is empty, in
// version 2.
std::optional<std::string> OwnGroup(const std::string& root, const std::string& controller) {
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() == 3 && ListsController(fields[1], controller)) return fields[2];
  }
  return std::nullopt;
}

// The table of mounts writes a space as "\040".
std::string MountPath(const std::string& field) {
  std::string path;
  if (!absl::CUnescape(field, &path)) path = field;
  return path == "/" ? "" : path;
}

// The folders of that group and of its ancestors, as far as they are mounted. Each ends in a slash.
std::vector<std::string> GroupFolders(const std::string& root, const std::string& controller) {
  std::vector<std::string> folders;
  std::optional<std::string> group = OwnGroup(root, controller);
  if (!group) return folders;
  if (!group->ends_with('/')) *group += '/';
  // A group outside the process's cgroup namespace is not under any mount.
  if (group->starts_with("/../")) return folders;
  std::ifstream mounts(root + "/proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, ' ');
    // The type, the source and the options follow a dash.
    const auto dash = std::find(fields.begin(), fields.end(), "-");
    if (dash - fields.begin() < 5 || fields.end() - dash < 4) continue;
    const bool matches = controller.empty()
                             ? dash[1] == "cgroup2"
                             : dash[1] == "cgroup" && ListsController(dash[3], controller);
    // A container may be shown only its own part of the hierarchy.
    const std::string top = MountPath(fields[3]);
    if (!matches || !group->starts_with(top + '/')) continue;
    const std::string mount_point = root + MountPath(fields[4]);
    for (size_t end = top.size(); end != std::string::npos; end = group->find('/', end + 1)) {
      folders.push_back(mount_point + group->substr(top.size(), end + 1 - top.size()));
    }
  }
  return folders;
}

// The first word of a file as a number; 0 if it is "max", or there is no such file.
int64_t NumberInFile(const std::string& path) {
  int64_t number = 0;
  return std::ifstream(path) >> number ? number : 0;
}

// Version 1 also tells the limit of the ancestors that are not mounted.
int64_t InheritedMemoryLimit(const std::string& folder) {
  std::ifstream statistics(folder + "memory.stat");
  std::string name;
  for (int64_t value = 0; statistics >> name >> value;) {
    if (name == "hierarchical_memory_limit") return value;
  }
  return 0;
}

int64_t CoresOfQuota(int64_t quota, int64_t period) {
  return quota > 0 && period > 0 ? (quota - 1) / period + 1 : 0;
}

void Tighten(std::optional<int64_t>& limit, int64_t found) {
  // Version 1 writes "no limit" as a number near 2^63.
  if (found > 0 && found < int64_t{1} << 62) limit = std::min(found, limit.value_or(found));
}

}  // namespace

CgroupLimits CgroupLimits::Read(const std::string& root) {
  CgroupLimits limits;
  for (const std::string& folder : GroupFolders(root, "")) {
    Tighten(limits.memory_bytes, NumberInFile(folder + "memory.max"));
    int64_t quota = 0;
    int64_t period = 0;
    std::ifstream(folder + "cpu.max") >> quota >> period;
    Tighten(limits.cores, CoresOfQuota(quota, period));
  }
  for (const std::string& folder : GroupFolders(root, "memory")) {
    Tighten(limits.memory_bytes, NumberInFile(folder + "memory.limit_in_bytes"));
    Tighten(limits.memory_bytes, InheritedMemoryLimit(folder));
  }
  for (const std::string& folder : GroupFolders(root, "cpu")) {
    Tighten(limits.cores, CoresOfQuota(NumberInFile(folder + "cpu.cfs_quota_us"),
                                       NumberInFile(folder + "cpu.cfs_period_us")));
  }
  return limits;
}

}  // namespace shoal
