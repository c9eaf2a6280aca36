#pragma once

#include <memory>

#include "cluster/worker.h"

namespace shoal {

// Logs what a step of `worker` waits for once it has waited SHOAL_STALL_SECONDS, and again each
// time that the wait has grown fourfold. One timer serves all the workers of a process. Fails with
// kInvalidArgument if the setting is bad.
Status WatchForStalls(std::weak_ptr<const Worker> worker);

}  // namespace shoal
