#pragma once

#include <string>

#include "shoal/cluster_spec.h"

namespace shoal {

// The cluster that a command's --cluster flag gives: JSON, or the path of a file that holds it.
// Throws Error(kInvalidArgument).
ClusterSpec ClusterFromArgument(const std::string& json_or_path);

}  // namespace shoal
