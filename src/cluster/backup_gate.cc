#include "cluster/backup_gate.h"

#include <utility>

namespace shoal {

void BackupGate::WhenOpen(Callback callback) {
  Status status;
  if (const auto state = state_.Lock(); !state->is_open) {
    if (state->waiver.ok()) return state->starters.push_back(std::move(callback));
    status = state->waiver;
  }
  callback(status);
}

void BackupGate::WhenBackedUp(bool at_once, Callback callback) {
  at_once = at_once || mode_ == BackupMode::kExact;
  Status status;
  {
    const auto state = state_.Lock();
    const int64_t now = NowNanos();
    NoteChangeAt(*state, now);
    if (!IsWaivedAt(*state, now) && (at_once || now - state->confirmed_nanos >= kBoundNanos)) {
      state->next.waiters.push_back({at_once, std::move(callback)});
      return changed_.notify_all();
    }
    status = state->waiver;
  }
  callback(status);
}

void BackupGate::NoteChange() { NoteChangeAt(*state_.Lock(), NowNanos()); }

void BackupGate::NoteChangeAt(State& state, int64_t now) {
  if (state.next.first_change_nanos != 0) return;
  state.next.first_change_nanos = now;
  changed_.notify_all();
}

bool BackupGate::MayBeReplaced() { return MayBeReplacedAt(*state_.Lock(), NowNanos()); }

// A thaw has a batch sent at once, since a holder refuses a task that has been replaced.
bool BackupGate::MayBeReplacedAt(State& state, int64_t now) {
  if (now - std::exchange(state.alive_nanos, now) >= kFrozenNanos) {
    state.thawed_nanos = now;
    NoteChangeAt(state, now);
  }
  return state.thawed_nanos > state.confirmed_nanos;
}

bool BackupGate::IsWaivedAt(State& state, int64_t now) {
  return state.is_waived && (!state.waiver.ok() || !MayBeReplacedAt(state, now));
}

int64_t BackupGate::NanosBehind() const {
  const auto state = state_.Lock();
  for (const Batch* batch : {&state->sent, &state->next}) {
    if (batch->first_change_nanos != 0) return NowNanos() - batch->first_change_nanos;
  }
  return 0;
}

void BackupGate::Open() {
  std::vector<Callback> starters;
  if (const auto state = state_.Lock(); !state->has_stopped) {
    state->is_open = true;
    state->is_waived = false;
    state->waiver = OkStatus();
    starters.swap(state->starters);
  }
  for (const Callback& starter : starters) starter(OkStatus());
}

bool BackupGate::AwaitBatch() {
  auto state = state_.Lock();
  while (!state->has_stopped && state->next.waiters.empty()) {
    const int64_t left = state->sent_nanos + kPeriodNanos - NowNanos();
    if (state->next.first_change_nanos == 0) {
      changed_.wait(state.lock());
    } else if (left > 0) {
      changed_.wait_for(state.lock(), std::chrono::nanoseconds(left));
    } else {
      break;
    }
  }
  return !state->has_stopped;
}

void BackupGate::BeginBatch() {
  const auto state = state_.Lock();
  state->sent_nanos = NowNanos();
  Batch next = std::exchange(state->next, {});
  if (state->sent.first_change_nanos == 0) state->sent.first_change_nanos = next.first_change_nanos;
  for (Waiter& waiter : next.waiters) state->sent.waiters.push_back(std::move(waiter));
}

void BackupGate::ConfirmBatch() {
  std::vector<Waiter> passing;
  if (const auto state = state_.Lock(); !state->has_stopped) {
    passing = std::exchange(state->sent, {}).waiters;
    state->confirmed_nanos = state->sent_nanos;
    state->is_waived = false;
    state->waiver = OkStatus();
    const bool is_near = NowNanos() - state->confirmed_nanos < kBoundNanos;
    for (Waiter& waiter : std::exchange(state->next.waiters, {})) {
      (is_near && !waiter.at_once ? passing : state->next.waiters).push_back(std::move(waiter));
    }
  }
  for (const Waiter& waiter : passing) waiter.callback(OkStatus());
}

void BackupGate::Waive(const Status& status) {
  std::vector<Callback> callbacks;
  Status waiver;
  {
    const auto state = state_.Lock();
    if (!state->has_stopped) state->waiver = status;
    state->is_waived = true;
    if (!IsWaivedAt(*state, NowNanos())) return;
    waiver = state->waiver;
    if (!waiver.ok()) callbacks.swap(state->starters);
    for (Batch* batch : {&state->sent, &state->next}) {
      for (Waiter& waiter : std::exchange(batch->waiters, {})) {
        callbacks.push_back(std::move(waiter.callback));
      }
    }
  }
  for (const Callback& callback : callbacks) callback(waiver);
}

void BackupGate::Stop(const Status& cause) {
  if (const auto state = state_.Lock(); !state->has_stopped) {
    state->has_stopped = true;
    state->is_open = false;
    state->waiver = cause;
  }
  changed_.notify_all();
  Waive(cause);
}

bool BackupGate::Pause(std::chrono::milliseconds time) {
  auto state = state_.Lock();
  return !changed_.wait_for(state.lock(), time, [&] { return state->has_stopped; });
}

}  // namespace shoal
