#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "shoal/cluster_spec.h"

namespace shoal {

// What the variable TF_CONFIG says, in any of the forms that platforms write.
struct TfConfig {
  // Empty text says nothing. Throws Error(kInvalidArgument).
  static TfConfig Parse(std::string_view json);

  // The names and addresses have not been checked, and a job may have no tasks.
  std::map<std::string, ClusterSpec::Tasks> jobs;
  std::optional<std::string> task_type;
  std::optional<int> task_index;
  std::optional<std::string> rpc_layer;
  std::optional<std::string> session_master;
};

}  // namespace shoal
