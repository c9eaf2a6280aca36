#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cluster/backup/holder.h"
#include "cluster/backup/owner.h"
#include "cluster/worker/worker.h"

namespace shoal {

// The steps that `worker` has a part in. Those that run have no causes.
std::vector<StepWaits> StepsOf(const Worker& worker);

// What `shoal status` shows of a task, as a JSON object. It may wait for an update to end.
std::string ReportOn(const Worker& worker, const backup::Owner* owner = nullptr,
                     const backup::Holder* holder = nullptr);

}  // namespace shoal
