#pragma once

#include <condition_variable>
#include <functional>
#include <vector>

#include "base/guarded.h"
#include "base/threads.h"
#include "shoal/options.h"
#include "shoal/status.h"

namespace shoal {

// Where a task's steps meet its backup. They wait here before they start, until the task has its
// state, and after they have changed that state, until the backup is near enough. None holds a
// thread meanwhile. Thread-safe; callbacks run with no lock held.
class BackupGate {
 public:
  using Callback = std::function<void(const Status&)>;

  // The most that a bounded backup may be behind, and how often it gets a batch.
  static constexpr int64_t kBoundNanos = 200'000'000;
  static constexpr int64_t kPeriodNanos = kBoundNanos / 2;
  // A process that has not run for this long was frozen.
  static constexpr int64_t kFrozenNanos = 5 * kPeriodNanos;

  explicit BackupGate(BackupMode mode) : mode_(mode) {}
  BackupMode mode() const { return mode_; }

  // For steps. Each calls back exactly once, perhaps before it returns.
  bool is_open() const { return state_.Lock()->is_open; }
  void WhenOpen(Callback callback);
  // For a step that may have changed the state. With `at_once` it waits as in the exact mode.
  void WhenBackedUp(bool at_once, Callback callback);
  // Has a batch sent soon.
  void NoteChange();
  // How long ago the oldest change was made that the backup has not confirmed; 0 if none.
  int64_t NanosBehind() const;

  // Whether this process has been frozen since the last batch that was confirmed, so that another
  // may have taken its place. Only a confirmation lets changes pass then. It must be asked once in
  // each period, since a gap between the calls is how a freeze shows.
  bool MayBeReplaced();

  // For the thread that sends the batches. At first the gate is shut, and changes will wait.
  void Open();
  // Waits until a batch is due. False once the gate has stopped.
  bool AwaitBatch();
  void BeginBatch();
  // Changes wait for the backup again from now on, if they did not.
  void ConfirmBatch();
  // Until the next confirmation, changes wait for nothing. They, and steps at a gate that is shut,
  // get `status`. If that is OK, it has no effect while the task may be replaced.
  void Waive(const Status& status);
  // The same for good.
  void Stop(const Status& cause);
  // Sleeps. False once the gate has stopped.
  bool Pause(std::chrono::milliseconds time);
  bool has_stopped() const { return state_.Lock()->has_stopped; }

 private:
  struct Waiter {
    bool at_once = false;
    Callback callback;
  };
  // Changes, and the steps that wait for them.
  struct Batch {
    int64_t first_change_nanos = 0;
    std::vector<Waiter> waiters;
  };
  struct State {
    bool is_open = false;
    bool is_waived = false;
    bool has_stopped = false;
    Status waiver;
    std::vector<Callback> starters;
    Batch next;
    Batch sent;
    // When the last batch began, and the last one that was confirmed.
    int64_t sent_nanos = 0;
    int64_t confirmed_nanos = 0;
    // When the process was last seen to run, and when it last thawed.
    int64_t alive_nanos = NowNanos();
    int64_t thawed_nanos = 0;
  };

  void NoteChangeAt(State& state, int64_t now);
  bool MayBeReplacedAt(State& state, int64_t now);
  bool IsWaivedAt(State& state, int64_t now);

  const BackupMode mode_;
  Guarded<State> state_;
  std::condition_variable changed_;
};

}  // namespace shoal
