#pragma once

#include <cstdint>
#include <functional>

namespace shoal {

// The cores that this process may use, by its affinity mask and its cgroup's quota.
int AvailableCores();

// Starts a detached thread that takes no signals, so that they reach the program's own threads.
void StartThread(const char* name, std::function<void()> body);

// Runs `task` on the process's compute pool, which has a thread per core and starts on first use.
// A task must not wait for the network, a file or another task.
void Schedule(std::function<void()> task);

// Runs a task that may wait for a file, on a thread outside the compute pool.
void ScheduleBlocking(std::function<void()> task);

// A monotonic clock.
int64_t NowNanos();
// A cheaper one, which ticks every few milliseconds.
int64_t CoarseNanos();

// Paces a loop that polls for something due within microseconds: `while (spin.Again()) ...`.
// It offers the core to other threads as it goes, and gives up early if they take it.
class Spin {
 public:
  explicit Spin(int64_t budget_nanos) : budget_nanos_(budget_nanos) {}

  // False once it is time to sleep instead.
  bool Again();
  // Starts the budget anew, after the loop found work.
  void Restart() { rounds_ = 0; }

 private:
  int64_t budget_nanos_;
  int64_t deadline_ = 0;
  int rounds_ = 0;
};

}  // namespace shoal
