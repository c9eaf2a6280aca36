#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>

#include "base/memory_limit.h"
#include "cluster/recent_ids.h"
#include "cluster/step_totals.h"
#include "cluster/worker/task_step.h"

namespace shoal {

// What one session has on one task: its kernels and private resources, its plans and its running
// steps. The session's own task has one too. Thread-safe.
class TaskSession : public std::enable_shared_from_this<TaskSession> {
 public:
  // `master` is null on the session's own task, and `gate` where there is no backup.
  TaskSession(std::shared_ptr<const TaskScope> scope, std::shared_ptr<Connection> master,
              std::shared_ptr<BackupGate> gate, std::shared_ptr<StepTotals> totals)
      : kernels_(std::move(scope)),
        master_(std::move(master)),
        gate_(std::move(gate)),
        totals_(std::move(totals)) {}

  // Counts an empty session against the memory limit. Call it once, before the session is shared.
  Status ChargeMemory();

  const std::shared_ptr<Connection>& master() const { return master_; }
  const ResourceStore& private_resources() const { return *kernels_.scope()->session; }
  StepTotals& totals() const { return *totals_; }
  std::vector<std::shared_ptr<TaskStep>> RunningSteps() const;

  Result<std::shared_ptr<Executable>> Compile(Dataflow graph, size_t num_peers);
  void Install(uint32_t plan_id, std::shared_ptr<const InstalledPlan> plan);
  // Its running steps go on.
  void DropPlan(uint32_t plan_id);

  // Routes messages to `step` until Retire, and starts it.
  void Launch(const std::shared_ptr<TaskStep>& step, std::vector<Parcel> parcels, Runner runner);
  // Parcels may still be on their way to a step that failed; they will be dropped.
  void Retire(uint64_t step, bool failed);

  void Receive(Connection& from, StepMessage message);
  // Answers the order in `message` with a failure.
  static void Refuse(Connection& master, const StepMessage& message, const Status& cause);
  void AbortStep(uint64_t step);
  void StopWaiting(uint64_t step);
  void OnPeerLost(const Connection& lost);
  // The first halves of OnPeerLost and of Close, which must follow. See Step::Doom.
  void DoomUsersOf(const Connection& lost);
  void Doom(const Status& cause);
  // Stops every step, present and future, and clears the private resources.
  void Close(const Status& cause);
  // After Close: calls `callback` once no step is left.
  void WhenIdle(std::function<void()> callback);

 private:
  // Parcels that come before their step wait here.
  struct Slot {
    std::shared_ptr<TaskStep> step;
    std::vector<Parcel> early;
  };
  struct State {
    absl::flat_hash_map<uint32_t, std::shared_ptr<const InstalledPlan>> plans;
    absl::flat_hash_map<uint64_t, Slot> steps;
    RecentIds failed;
    Status closed;
    std::function<void()> when_idle;
  };

  void Obey(StepMessage message);

  KernelCache kernels_;
  const std::shared_ptr<Connection> master_;
  const std::shared_ptr<BackupGate> gate_;
  const std::shared_ptr<StepTotals> totals_;
  MemoryCharge charge_;
  Guarded<State> state_;
};

}  // namespace shoal
