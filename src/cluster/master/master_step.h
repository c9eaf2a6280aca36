#pragma once

#include <functional>
#include <memory>

#include "base/threads.h"
#include "cluster/client_protocol.h"
#include "cluster/master/session_plan.h"
#include "cluster/worker/task_session.h"

namespace shoal {

// A whole step, seen from the session's own task: it runs that task's partition, orders the other
// tasks to run theirs and collects their reports.
//
// The first failure anywhere is the step's result. The other tasks are aborted only after that is
// fixed, so their cancellations can never hide it.
//
// A timeout first only ends the waits of a step that uses queues. If it was no longer waiting, its
// elements have moved, and it gets a moment to succeed.
class MasterStep final : public TaskStep, public Call {
 public:
  using OnFetch = std::function<void(size_t index, Tensor value)>;

  // With `on_fetch`, each fetch is passed to it as soon as it is ready, and the reply has none.
  MasterStep(std::shared_ptr<TaskSession> session, StepId id, std::shared_ptr<SessionPlan> plan,
             std::shared_ptr<const InstalledPlan> installed, bool trace, OnReply on_reply,
             OnFetch on_fetch = nullptr);

  void Cancel(const Status& cause) override;
  std::span<Link* const> links() const override { return plan().remote_links; }

  StepWaits Waits() const override;
  void Doom(const Status& cause) override;
  void Stop(const Status& cause) override;
  void OnPeerLost(const Connection& lost) override;
  void OnReport(const Connection& from, StepReport& report) override;

 private:
  struct State {
    ClientReply reply;
    OnReply on_reply;
    // Why the step is being ended. It stands in for the failures that follow from that.
    Status verdict;
    // By seat, once the orders are out.
    std::vector<bool> is_running;
    // The other tasks that have yet to report, and this one.
    size_t num_running = 1;
    // Of this task's part, and when that ended, by CoarseNanos; 0 until then.
    StepIdleness idleness;
    int64_t own_end_nanos = 0;
  };

  void Flush() override;
  void OnFetched(size_t index, Tensor value) override { on_fetch_(index, std::move(value)); }
  void OnEnded(StepOutcome outcome) override;
  std::vector<std::string> OthersRunning() const;
  void SetVerdict(const Status& cause);
  void TimeOut(const Status& cause);
  // False if the step has failed already, or ended.
  bool Fail(const Status& cause);
  // Unless the step has ended by then.
  void AfterGrace(std::function<void(MasterStep&)> action);
  void EndPart(const std::string& device, std::vector<NodeStats> stats);
  void Reply();

  const std::shared_ptr<TaskSession> session_;
  const std::shared_ptr<SessionPlan> session_plan_;
  const OnFetch on_fetch_;
  const int64_t start_nanos_ = NowNanos();
  Guarded<State> state_;
  // The driver's.
  bool has_ordered_ = false;
};

}  // namespace shoal
