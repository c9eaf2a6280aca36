#pragma once

#include <chrono>
#include <memory>

#include "cluster/worker/worker.h"

namespace shoal {

// Logs what a step of `worker` waits for once it has waited for `patience`, and again each time
// that the wait has grown fourfold. One timer serves all the workers of a process that are as
// patient.
void WatchForStalls(std::weak_ptr<const Worker> worker, std::chrono::milliseconds patience);

}  // namespace shoal
