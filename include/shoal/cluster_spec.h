#pragma once

#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace shoal {

// The "host:port" of each task of each job. A job's task numbers may have gaps. Bad names, numbers
// and addresses throw Error(kInvalidArgument).
class ClusterSpec {
 public:
  using Tasks = std::map<int, std::string>;

  ClusterSpec() = default;
  // {{"ps", {"ps0:2222"}}, {"worker", {"w0:2222", "w1:2222"}}}
  ClusterSpec(std::initializer_list<std::pair<std::string, std::vector<std::string>>> jobs);
  // An object whose values are lists of addresses, or objects from task number to address.
  // It may stand under the key "cluster", as in TF_CONFIG.
  static ClusterSpec FromJson(std::string_view json);

  // Adds a task, or moves it to another address.
  void SetTask(const std::string& job, int task, std::string address);
  // Null if there is no such task.
  const std::string* FindAddress(const std::string& job, int task) const;
  const std::map<std::string, Tasks>& jobs() const;

  bool operator==(const ClusterSpec& other) const { return jobs() == other.jobs(); }

 private:
  // Shared by copies until one changes: each of a thousand servers in a process holds several.
  std::shared_ptr<std::map<std::string, Tasks>> jobs_;
};

}  // namespace shoal
