#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>

#include "base/guarded.h"
#include "base/per_process.h"
#include "base/spin.h"
#include "base/threads.h"

namespace shoal {
namespace {

// Starts threads as they are needed, up to a limit, and ends those that stay idle.
class ThreadPool {
 public:
  ThreadPool(const char* name, int max_threads, int64_t spin_nanos)
      : name_(name), max_threads_(max_threads), spin_nanos_(spin_nanos) {}

  void Add(std::function<void()> task) {
    {
      auto state = state_.Lock();
      state->tasks.push_back(std::move(task));
      const int waiting = static_cast<int>(state->tasks.size());
      num_tasks_.store(waiting, std::memory_order_release);
      if (waiting <= state->spinning) return;
      if (waiting > state->spinning + state->sleeping && state->threads < max_threads_) {
        StartThread(name_, [this] { Work(); });
        ++state->threads;
      }
      if (state->sleeping == 0) return;
    }
    wake_.notify_one();
  }

 private:
  struct State {
    std::deque<std::function<void()>> tasks;
    int threads = 0;
    int spinning = 0;
    int sleeping = 0;
  };

  void Work() {
    while (const std::function<void()> task = Take()) task();
  }

  // Empty when this thread should end.
  std::function<void()> Take() {
    constexpr std::chrono::seconds kIdleLifetime(30);
    auto state = state_.Lock();
    if (state->tasks.empty() && state->spinning == 0 && spin_nanos_ > 0) {
      ++state->spinning;
      state.lock().unlock();
      Spin spin(spin_nanos_);
      while (num_tasks_.load(std::memory_order_acquire) == 0 && spin.Again()) {
      }
      state.lock().lock();
      --state->spinning;
    }
    ++state->sleeping;
    const bool found =
        wake_.wait_for(state.lock(), kIdleLifetime, [&] { return !state->tasks.empty(); });
    --state->sleeping;
    if (!found) {
      --state->threads;
      return nullptr;
    }
    std::function<void()> task = std::move(state->tasks.front());
    state->tasks.pop_front();
    num_tasks_.store(static_cast<int>(state->tasks.size()), std::memory_order_release);
    return task;
  }

  const char* name_;
  const int max_threads_;
  const int64_t spin_nanos_;
  Guarded<State> state_;
  std::atomic<int> num_tasks_ = 0;
  std::condition_variable wake_;
};

struct ComputePool : ThreadPool {
  ComputePool() : ThreadPool("shoal-compute", AvailableCores(), 100'000) {}
};

struct FilePool : ThreadPool {
  FilePool() : ThreadPool("shoal-files", 32, 0) {}
};

}  // namespace

void Schedule(std::function<void()> task) { PerProcess<ComputePool>().Add(std::move(task)); }
void ScheduleBlocking(std::function<void()> task) { PerProcess<FilePool>().Add(std::move(task)); }

}  // namespace shoal
