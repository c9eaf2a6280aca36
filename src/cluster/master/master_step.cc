#include "cluster/master/master_step.h"

#include "net/timer.h"

namespace shoal {
namespace {

// A failed step waits this long for its parts to end, so that a dequeue that timed out is really
// gone when the caller hears of it, but a frozen task or a long kernel cannot hold the caller.
constexpr std::chrono::milliseconds kAbortGrace(250);

}  // namespace

MasterStep::MasterStep(std::shared_ptr<TaskSession> session, StepId id,
                       std::shared_ptr<SessionPlan> plan,
                       std::shared_ptr<const InstalledPlan> installed, bool trace, OnReply on_reply,
                       OnFetch on_fetch)
    : TaskStep(id, std::move(installed), {.trace = trace, .early_fetches = on_fetch != nullptr}),
      session_(std::move(session)),
      session_plan_(std::move(plan)),
      on_fetch_(std::move(on_fetch)),
      state_(State{.on_reply = std::move(on_reply)}) {
  for (uint32_t seat = 0; seat < this->plan().peers.size(); ++seat)
    OutboxFor(seat).Add(StepOrder{session_plan_->id(), seat, trace});
}

// The orders leave with the first tensors. A step that fails before then never reaches another
// task.
void MasterStep::Flush() {
  if (!has_ordered_ && !plan().peers.empty()) {
    auto state = state_.Lock();
    if (!state->reply.status.ok()) return;
    state->is_running.assign(plan().peers.size(), true);
    state->num_running += plan().peers.size();
    has_ordered_ = true;
  }
  TaskStep::Flush();
}

void MasterStep::OnEnded(StepOutcome outcome) {
  if (outcome.status.ok()) {
    Flush();
    const auto state = state_.Lock();
    state->reply.fetches = std::move(outcome.fetches);
    state->idleness = outcome.idleness;
    state->own_end_nanos = CoarseNanos();
  } else if (Fail(outcome.status) && has_ordered_) {
    AfterGrace(&MasterStep::Reply);
  }
  DiscardOutboxes();
  EndPart(plan().executable->program().scope->device, std::move(outcome.stats));
}

void MasterStep::OnReport(const Connection& from, StepReport& report) {
  {
    auto state = state_.Lock();
    if (report.seat >= state->is_running.size() || !state->is_running[report.seat] ||
        plan().peers[report.seat].get() != &from)
      return;
    state->is_running[report.seat] = false;
  }
  if (!report.status.ok()) Stop(report.status);
  EndPart(session_plan_->DeviceAt(report.seat), std::move(report.stats));
}

// A task that has reported has also delivered all that it had for us, on the same connection.
void MasterStep::OnPeerLost(const Connection& lost) {
  for (uint32_t seat = 0; seat < plan().peers.size(); ++seat) {
    if (plan().peers[seat].get() != &lost) continue;
    const bool has_ordered = !state_.Lock()->is_running.empty();
    if (!has_ordered) Stop(lost.loss());
    StepReport report{seat, lost.loss()};
    OnReport(lost, report);
  }
}

std::vector<std::string> MasterStep::OthersRunning() const {
  std::vector<std::string> running;
  const auto state = state_.Lock();
  for (size_t seat = 0; seat < state->is_running.size(); ++seat) {
    if (state->is_running[seat]) running.push_back(plan().peers[seat]->peer().task);
  }
  return running;
}

StepWaits MasterStep::Waits() const {
  StepWaits waits = TaskStep::Waits();
  if (!waits.has_finished) return waits;
  for (const std::string& task : OthersRunning()) waits.causes.push_back("its part on " + task);
  return waits;
}

void MasterStep::Cancel(const Status& cause) {
  std::vector<std::string> running = OthersRunning();
  if (running.empty()) running.push_back(plan().executable->program().scope->task);
  const Status described(
      cause.code(), StrCat(cause.message(), "; the step was still running on ", ListSome(running)));
  const bool may_yet_succeed = cause.code() == Code::kDeadlineExceeded &&
                               session_plan_->uses_queues() && !options().early_fetches;
  may_yet_succeed ? TimeOut(described) : Stop(described);
}

void MasterStep::SetVerdict(const Status& cause) {
  if (auto state = state_.Lock(); state->verdict.ok()) state->verdict = cause;
}

void MasterStep::Doom(const Status& cause) {
  SetVerdict(cause);
  TaskStep::Doom(cause);
}

void MasterStep::TimeOut(const Status& cause) {
  SetVerdict(cause);
  const std::vector<bool> is_running = state_.Lock()->is_running;
  for (size_t seat = 0; seat < is_running.size(); ++seat) {
    if (is_running[seat]) plan().peers[seat]->Send(FrameOf(StopWaitingMessage{id()}));
  }
  StopWaiting();
  AfterGrace([cause](MasterStep& step) {
    step.Fail(cause);
    step.Reply();
  });
}

void MasterStep::Stop(const Status& cause) {
  if (Fail(cause)) AfterGrace(&MasterStep::Reply);
}

void MasterStep::AfterGrace(std::function<void(MasterStep&)> action) {
  if (state_.Lock()->on_reply == nullptr) return;
  const std::weak_ptr weak = std::static_pointer_cast<MasterStep>(shared_from_this());
  RunAfter(kAbortGrace, [weak, action = std::move(action)] {
    if (const auto step = weak.lock()) action(*step);
  });
}

bool MasterStep::Fail(const Status& cause) {
  std::vector<bool> is_running;
  {
    auto state = state_.Lock();
    if (!state->reply.status.ok() || state->on_reply == nullptr) return false;
    state->reply.status = state->verdict.ok() ? cause : state->verdict;
    is_running = state->is_running;
  }
  if (cause.code() == Code::kUnavailable) session_plan_->Uninstall();
  for (size_t seat = 0; seat < is_running.size(); ++seat) {
    if (!is_running[seat]) continue;
    Frame abort = FrameOf(AbortStepMessage{id()});
    abort.urgent = true;
    plan().peers[seat]->Send(std::move(abort));
  }
  Abort(cause);
  return true;
}

void MasterStep::EndPart(const std::string& device, std::vector<NodeStats> stats) {
  {
    auto state = state_.Lock();
    if (!stats.empty()) state->reply.metadata.step_stats.push_back({device, std::move(stats)});
    if (--state->num_running != 0) return;
  }
  Reply();
}

void MasterStep::Reply() {
  OnReply on_reply;
  ClientReply reply;
  {
    auto state = state_.Lock();
    on_reply.swap(state->on_reply);
    if (on_reply == nullptr) return;
    std::swap(reply, state->reply);
    state->reply.status = reply.status;
    if (reply.status.ok()) {
      const auto [for_input, for_peers] = state->idleness;
      session_->totals().Add(NowNanos() - start_nanos_, for_input,
                             for_peers + CoarseNanos() - state->own_end_nanos);
    }
  }
  if (!reply.status.ok()) reply.fetches.clear();
  session_->Retire(id().step, false);
  // Stock keeps what it has sent until it is told that the whole step is over.
  for (Connection* peer : plan().stock_peers) peer->Send(FrameOf(AbortStepMessage{id()}));
  on_reply(std::move(reply));
}

}  // namespace shoal
