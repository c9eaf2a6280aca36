#include "shoal/cluster_spec.h"

#include "base/errors.h"
#include "graph/device_name.h"
#include "net/address.h"

namespace shoal {

ClusterSpec::ClusterSpec(
    std::initializer_list<std::pair<std::string, std::vector<std::string>>> jobs) {
  for (const auto& [job, addresses] : jobs) {
    for (size_t task = 0; task < addresses.size(); ++task)
      SetTask(job, static_cast<int>(task), addresses[task]);
  }
}

void ClusterSpec::SetTask(const std::string& job, int task, std::string address) {
  if (!IsValidJobName(job)) {
    throw Error(InvalidArgument(
        "job name '", job, "' must start with a letter, and hold only letters, digits and '_'"));
  }
  if (task < 0) throw Error(InvalidArgument("job '", job, "' cannot have a task ", task));
  Address::Parse(address).status().Prefixed(StrCat(TaskName(job, task), ": ")).ThrowIfError();
  if (const std::string* present = FindAddress(job, task); present && *present == address) return;
  if (jobs_.use_count() != 1) jobs_ = std::make_shared<std::map<std::string, Tasks>>(jobs());
  (*jobs_)[job][task] = std::move(address);
}

const std::map<std::string, ClusterSpec::Tasks>& ClusterSpec::jobs() const {
  static const std::map<std::string, Tasks> kNone;
  return jobs_ ? *jobs_ : kNone;
}

const std::string* ClusterSpec::FindAddress(const std::string& job, int task) const {
  const auto tasks = jobs().find(job);
  if (tasks == jobs().end()) return nullptr;
  const auto found = tasks->second.find(task);
  return found == tasks->second.end() ? nullptr : &found->second;
}

}  // namespace shoal
