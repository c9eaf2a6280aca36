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

// What a task knows of itself, besides its worker.
struct TaskFacts {
  // Both are null on a task without a backup.
  std::shared_ptr<backup::Owner> backup_owner;
  std::shared_ptr<backup::Holder> backup_holder;
  int restarts = 0;
  // 0 if it serves none.
  int metrics_port = 0;
};

// What `shoal status` shows of a task, as a JSON object. It may wait for an update to end.
std::string ReportOn(const Worker& worker, const TaskFacts& facts = {});

}  // namespace shoal
