#pragma once

#include <cstdint>
#include <functional>

namespace shoal {

// The cores that this process may use, by its affinity mask and its cgroup's quota.
int AvailableCores();

// Starts a detached thread that takes no signals, so that they reach the program's own threads.
void StartThread(const char* name, std::function<void()> body);

// Runs `task` on the process's compute pool, which has a thread per core and starts on first use.
// A task must not wait for the network, a file or another task. Throws Error(kResourceExhausted) if
// the pool has no thread and cannot start one.
void Schedule(std::function<void()> task);
// The same, for a caller that goes on computing: the task starts on another core.
void ScheduleAlongside(std::function<void()> task);

// Runs a task that may wait for a file, on a thread outside the compute pool.
void ScheduleBlocking(std::function<void()> task);

// A monotonic clock.
int64_t NowNanos();
// A cheaper one, which ticks every few milliseconds.
int64_t CoarseNanos();

}  // namespace shoal
