#pragma once

#include <cstdint>
#include <string>

namespace shoal {

// Who is at one end of a connection.
struct PeerIdentity {
  // "/job:ps/task:0", or empty for a client that is no task.
  std::string task;
  // Random, and new each time that the task starts.
  uint64_t incarnation = 0;
};

}  // namespace shoal
