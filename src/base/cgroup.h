#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace shoal {

// What this process's control groups allow it: the tightest limit of its own group and of each
// ancestor, in either version of the interface. A field is empty if nothing limits it.
struct CgroupLimits {
  // `root` stands for "/", in front of /proc and of the mount points that it lists.
  static CgroupLimits Read(const std::string& root = "");

  std::optional<int64_t> memory_bytes;
  // The CPU quota, rounded up to whole cores.
  std::optional<int64_t> cores;
};

}  // namespace shoal
