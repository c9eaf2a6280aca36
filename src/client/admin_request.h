#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "cluster/connection.h"
#include "shoal/options.h"
#include "shoal/run_options.h"

namespace shoal {

// A request to one task from someone who is not part of its cluster, and its outcome.
struct AdminRequest {
  // Who must answer there; anyone if it is empty.
  std::string task;
  std::string address;

  Status status;
  LinkKind link = LinkKind::kTcp;
  // A task's report, or the name of one that has stopped and freed its port.
  std::string answer;
};

// Sends kReport or kStopTask to all at once, with one attempt each, and fills in the outcomes.
std::vector<AdminRequest> SendAdminRequests(std::vector<AdminRequest> requests, MessageType type,
                                            const ClientOptions& options,
                                            std::chrono::milliseconds timeout,
                                            const InterruptCheck& interrupted);

}  // namespace shoal
