#include "cluster/worker/task_session.h"

#include <iterator>

#include "tensor/storage.h"

namespace shoal {
namespace {

// A task's part of another task's step. Its first peer is the master.
class WorkerStep final : public TaskStep {
 public:
  WorkerStep(std::shared_ptr<TaskSession> session, StepId id,
             std::shared_ptr<const InstalledPlan> plan, const StepOrder& order)
      : TaskStep(id, std::move(plan), {.trace = order.trace}),
        session_(std::move(session)),
        seat_(order.seat) {}

 private:
  void OnEnded(StepOutcome outcome) override {
    session_->Retire(id().step, !outcome.status.ok());
    if (!outcome.status.ok()) DiscardOutboxes();
    OutboxFor(0).Add(StepReport{seat_, std::move(outcome.status), std::move(outcome.stats)});
    Flush();
  }

  const std::shared_ptr<TaskSession> session_;
  const uint32_t seat_;
};

Status AbortedByMaster() { return Cancelled("the step has failed on another task"); }

void MoveAppend(std::vector<Parcel>& from, std::vector<Parcel>& to) {
  std::move(from.begin(), from.end(), std::back_inserter(to));
  from.clear();
}

}  // namespace

Status TaskSession::ChargeMemory() {
  constexpr size_t kSessionBytes = 4096;
  return charge_.AddWithReserve(kSessionBytes, "a session");
}

Result<std::shared_ptr<Executable>> TaskSession::Compile(Dataflow graph, size_t num_peers) {
  SHOAL_RETURN_IF_ERROR(state_.Lock()->closed);
  SHOAL_ASSIGN_OR_RETURN(auto program, Program::Compile(std::move(graph), num_peers, kernels_));
  return std::make_shared<Executable>(std::move(program));
}

void TaskSession::Install(uint32_t plan_id, std::shared_ptr<const InstalledPlan> plan) {
  state_.Lock()->plans[plan_id].swap(plan);
}

void TaskSession::DropPlan(uint32_t plan_id) {
  // Named, so that the plan goes after the lock.
  const auto dropped = state_.Lock()->plans.extract(plan_id);
}

void TaskSession::Launch(const std::shared_ptr<TaskStep>& step, std::vector<Parcel> parcels,
                         Runner runner) {
  Status refusal;
  {
    auto state = state_.Lock();
    Slot& slot = state->steps[step->id().step];
    if (slot.step != nullptr) return;  // A step runs at most once.
    slot.step = step;
    MoveAppend(slot.early, parcels);
    refusal = state->closed;
    if (state->failed.Contains(step->id().step)) refusal = AbortedByMaster();
  }
  // A loss from here on finds the step in the table.
  if (const Connection* lost = step->plan().FindLostPeer(); lost != nullptr && refusal.ok())
    refusal = lost->loss();
  if (!refusal.ok()) step->Stop(refusal);
  if (gate_ == nullptr) return step->Start(std::move(parcels), runner);
  step->set_gate(gate_);
  if (gate_->is_open()) return step->Start(std::move(parcels), runner);
  // The caller's feeds may be borrowed, and it may give up before the gate opens.
  for (Parcel& parcel : parcels) parcel.tensor = KeepInput(std::move(parcel.tensor));
  step->Deliver(std::move(parcels));
  gate_->WhenOpen([step](const Status& status) {
    if (!status.ok()) step->Stop(status);
    step->Start({}, Runner::kPassing);
  });
}

void TaskSession::Retire(uint64_t step, bool failed) {
  decltype(State::steps)::node_type retired;
  std::function<void()> when_idle;
  {
    auto state = state_.Lock();
    retired = state->steps.extract(step);
    if (failed) state->failed.Add(step);
    if (state->steps.empty()) when_idle.swap(state->when_idle);
  }
  if (when_idle) when_idle();
}

void TaskSession::WhenIdle(std::function<void()> callback) {
  if (auto state = state_.Lock(); !state->steps.empty()) {
    state->when_idle = std::move(callback);
    return;
  }
  callback();
}

void TaskSession::Receive(Connection& from, StepMessage message) {
  if (message.order) {
    if (&from == master_.get()) Obey(std::move(message));
    return;
  }
  std::shared_ptr<TaskStep> step;
  {
    auto state = state_.Lock();
    const auto found = state->steps.find(message.id.step);
    if (found != state->steps.end()) step = found->second.step;
    // The master's own step begins before any other, so nothing can be early for it.
    const bool is_early = step == nullptr && master_ != nullptr && state->closed.ok() &&
                          !state->failed.Contains(message.id.step);
    if (is_early) MoveAppend(message.parcels, state->steps[message.id.step].early);
  }
  if (step == nullptr) return;
  if (!message.parcels.empty()) step->Deliver(std::move(message.parcels));
  if (message.report) step->OnReport(from, *message.report);
}

void TaskSession::Obey(StepMessage message) {
  std::shared_ptr<const InstalledPlan> plan;
  {
    const auto state = state_.Lock();
    if (const auto found = state->plans.find(message.order->plan); found != state->plans.end())
      plan = found->second;
  }
  if (plan == nullptr)
    return Refuse(*master_, message,
                  Aborted(kernels_.scope()->task, " does not know the step's plan"));
  Launch(
      std::make_shared<WorkerStep>(shared_from_this(), message.id, std::move(plan), *message.order),
      std::move(message.parcels), Runner::kPassing);
}

void TaskSession::Refuse(Connection& master, const StepMessage& message, const Status& cause) {
  StepMessageWriter answer;
  answer.Begin(message.id);
  answer.Add(StepReport{message.order->seat, cause});
  master.Send(answer.Take());
}

// An abort may overtake its step's order.
void TaskSession::AbortStep(uint64_t step) {
  Slot slot;
  {
    auto state = state_.Lock();
    state->failed.Add(step);
    if (auto entry = state->steps.extract(step); !entry.empty()) slot = std::move(entry.mapped());
  }
  if (slot.step != nullptr) slot.step->Stop(AbortedByMaster());
}

void TaskSession::StopWaiting(uint64_t step) {
  std::shared_ptr<TaskStep> running;
  {
    const auto state = state_.Lock();
    if (const auto found = state->steps.find(step); found != state->steps.end())
      running = found->second.step;
  }
  if (running != nullptr) running->StopWaiting();
}

std::vector<std::shared_ptr<TaskStep>> TaskSession::RunningSteps() const {
  std::vector<std::shared_ptr<TaskStep>> running;
  const auto state = state_.Lock();
  for (const auto& [id, slot] : state->steps) {
    if (slot.step != nullptr) running.push_back(slot.step);
  }
  return running;
}

void TaskSession::OnPeerLost(const Connection& lost) {
  for (const auto& step : RunningSteps()) step->OnPeerLost(lost);
}

void TaskSession::DoomUsersOf(const Connection& lost) {
  if (master_ == nullptr) return;  // A master's step outlives the peers that have reported.
  for (const auto& step : RunningSteps()) {
    if (step->plan().Uses(lost)) step->Doom(lost.loss());
  }
}

void TaskSession::Doom(const Status& cause) {
  state_.Lock()->closed = cause;
  for (const auto& step : RunningSteps()) step->Doom(cause);
}

void TaskSession::Close(const Status& cause) {
  Doom(cause);
  for (const auto& step : RunningSteps()) step->Stop(cause);
  kernels_.scope()->session->ClearAll();
}

}  // namespace shoal
