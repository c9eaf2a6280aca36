#pragma once

#include <map>
#include <string>

#include "shoal/cluster_spec.h"
#include "shoal/status.h"

namespace shoal::backup {

// The job whose tasks back one another up.
inline constexpr std::string_view kJob = "ps";

// Which ps holds the backup of which. All of them work it out alike, from their cluster specs.
struct Ring {
  struct Member {
    std::string task;
    std::string address;
  };

  // Each backup is on another host if there is one, and each ps holds one if that can be. Fails
  // with kInvalidArgument for fewer than two ps.
  static Result<Ring> Of(const ClusterSpec& cluster);

  // See Opening::job.
  std::string job;
  // By the name of the owner's task.
  std::map<std::string, Member> holders;
};

}  // namespace shoal::backup
