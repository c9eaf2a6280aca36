#include <sched.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <memory>
#include <vector>

#include "base/callback_pool.h"
#include "base/errors.h"
#include "base/guarded.h"
#include "base/log.h"
#include "base/per_process.h"
#include "base/spin.h"
#include "base/steerable_thread.h"
#include "base/threads.h"

namespace shoal {
namespace {

// Starts threads as they are needed, up to a limit, and ends those that stay idle.
class ThreadPool {
 public:
  ThreadPool(const char* name, int max_threads, int64_t spin_nanos)
      : name_(name), max_threads_(max_threads), spin_nanos_(spin_nanos) {}

  // `busy_core` is one that the task should not wait for, or kNoCore.
  void Add(std::function<void()> task, int busy_core) {
    std::shared_ptr<std::condition_variable> wake;
    {
      auto state = state_.Lock();
      state->tasks.push_back(std::move(task));
      const int waiting = static_cast<int>(state->tasks.size());
      num_tasks_.store(waiting, std::memory_order_release);
      SteerableThread* const spinner = state->spinner;
      if (spinner != nullptr && spinner->last_core() == busy_core)
        spinner->SteerAwayFrom(busy_core);
      if (waiting <= state->waking + (spinner != nullptr ? 1 : 0)) return;
      if (state->sleepers.empty()) {
        if (state->threads < max_threads_) AddThread(*state);
        return;
      }
      Sleeper& sleeper = *state->sleepers.back();
      state->sleepers.pop_back();
      sleeper.thread.SteerAwayFrom(busy_core);
      sleeper.is_called = true;
      ++state->waking;
      wake = sleeper.wake;
    }
    wake->notify_one();
  }

 private:
  struct Sleeper {
    SteerableThread& thread;
    // Shared, so that it can be notified after the lock is released.
    const std::shared_ptr<std::condition_variable>& wake;
    bool is_called = false;
  };

  struct State {
    std::deque<std::function<void()>> tasks;
    int threads = 0;
    SteerableThread* spinner = nullptr;
    // The last to fall asleep is called first, since its caches are warmest.
    std::vector<Sleeper*> sleepers;
    // Called, but not yet running.
    int waking = 0;
  };
  using Locked = Guarded<State>::Access;

  // For the last of the tasks. If the system refuses a thread, the task waits for one of the others
  // or, if there is none, is withdrawn.
  void AddThread(State& state) try {
    StartThread(name_, [this, wake = std::make_shared<std::condition_variable>()] { Work(wake); });
    ++state.threads;
  } catch (const std::exception& error) {
    if (state.threads > 0) return;
    state.tasks.pop_back();
    num_tasks_.store(static_cast<int>(state.tasks.size()), std::memory_order_release);
    throw Error(ResourceExhausted("could not start a thread: ", error.what()));
  }

  void Work(const std::shared_ptr<std::condition_variable>& wake) {
    while (const std::function<void()> task = Take(wake)) {
      try {
        task();
      } catch (const std::exception& error) {
        Log(LogLevel::kError, "a task of thread ", name_, " was cut short: ", error.what());
      }
    }
  }

  // Empty when this thread should end.
  std::function<void()> Take(const std::shared_ptr<std::condition_variable>& wake) {
    while (true) {
      SteerableThread self;
      auto state = state_.Lock();
      if (state->tasks.empty() && state->spinner == nullptr && spin_nanos_ > 0) Poll(state, self);
      if (state->tasks.empty() && !Sleep(state, {self, wake})) {
        --state->threads;
        return nullptr;
      }
      if (state->tasks.empty()) continue;
      std::function<void()> task = std::move(state->tasks.front());
      state->tasks.pop_front();
      num_tasks_.store(static_cast<int>(state->tasks.size()), std::memory_order_release);
      return task;
    }
  }

  void Poll(Locked& state, SteerableThread& self) {
    state->spinner = &self;
    state.lock().unlock();
    Spin spin(spin_nanos_);
    while (num_tasks_.load(std::memory_order_acquire) == 0 && spin.Again()) {
    }
    state.lock().lock();
    state->spinner = nullptr;
  }

  // False if nobody has called for a long time.
  static bool Sleep(Locked& state, Sleeper self) {
    constexpr std::chrono::seconds kIdleLifetime(30);
    state->sleepers.push_back(&self);
    if (self.wake->wait_for(state.lock(), kIdleLifetime, [&] { return self.is_called; })) {
      --state->waking;
      return true;
    }
    std::erase(state->sleepers, &self);
    return !state->tasks.empty();
  }

  const char* name_;
  const int max_threads_;
  const int64_t spin_nanos_;
  Guarded<State> state_;
  std::atomic<int> num_tasks_ = 0;
};

struct ComputePool : ThreadPool {
  ComputePool() : ThreadPool("shoal-compute", AvailableCores(), 100'000) {}
};

struct CallbackPool : ThreadPool {
  CallbackPool() : ThreadPool("shoal-callback", 256, 100'000) {}
};

struct FilePool : ThreadPool {
  FilePool() : ThreadPool("shoal-files", 32, 0) {}
};

}  // namespace

void Schedule(std::function<void()> task) {
  PerProcess<ComputePool>().Add(std::move(task), kNoCore);
}

void ScheduleAlongside(std::function<void()> task) {
  PerProcess<ComputePool>().Add(std::move(task), sched_getcpu());
}

void ScheduleCallback(std::function<void()> task) {
  PerProcess<CallbackPool>().Add(std::move(task), kNoCore);
}

void ScheduleBlocking(std::function<void()> task) {
  PerProcess<FilePool>().Add(std::move(task), kNoCore);
}

}  // namespace shoal
