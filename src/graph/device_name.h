#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "shoal/status.h"

namespace shoal {

// "/job:J/replica:R/task:T/device:TYPE:N", of which any part may be missing.
struct DeviceName {
  // Accepts the parts in any order, "*" for a missing one, and the old "/cpu:0" and "/gpu:0".
  static Result<DeviceName> Parse(std::string_view text);

  // Whether no part has different values in the two.
  bool AgreesWith(const DeviceName& other) const;
  // Takes every part that `inner` has, as a nested device scope does.
  void OverrideWith(const DeviceName& inner);

  bool operator==(const DeviceName& other) const = default;

  std::optional<std::string> job;
  std::optional<int> replica;
  std::optional<int> task;
  std::optional<std::string> type;
  std::optional<int> index;
};

// The canonical spelling; empty if there are no parts.
std::string ToString(const DeviceName& name);

bool IsValidJobName(std::string_view job);
// "/job:ps/task:0", as messages name a task.
std::string TaskName(std::string_view job, int task);
// "/job:ps/replica:0/task:0/device:CPU:0", a task's one device.
std::string CpuDeviceName(std::string_view job, int task);

}  // namespace shoal
