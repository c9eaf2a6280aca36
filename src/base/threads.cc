#include "base/threads.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <ctime>
#include <fstream>
#include <thread>

namespace shoal {
namespace {

int CountCores() {
  cpu_set_t mask;
  int cores = sched_getaffinity(0, sizeof(mask), &mask) == 0
                  ? CPU_COUNT(&mask)
                  : static_cast<int>(std::thread::hardware_concurrency());
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  if (quota > 0 && period > 0) {
    cores = static_cast<int>(std::min<int64_t>(cores, (quota + period - 1) / period));
  }
  return std::max(cores, 1);
}

void RelaxCpu() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// A new thread inherits its creator's signal mask.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&all, fault);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_;
};

// Whether this thread's yields keep handing its core to something that holds it for a whole time
// slice. A thread that sleeps instead gets the core back as soon as it is woken.
class Crowding {
 public:
  bool IsCrowded(int64_t now) const { return now < until_; }

  // One lost slice proves nothing. Each that soon follows doubles the time to the next try.
  void NoteYield(int64_t before, int64_t after) {
    constexpr int64_t kSliceNanos = 700'000;
    constexpr int64_t kSoonNanos = 20'000'000;
    constexpr int64_t kShortestNanos = 8'000'000;
    constexpr int64_t kLongestNanos = 256'000'000;
    if (after - before < kSliceNanos) return;
    const bool is_repeated = before - until_ < kSoonNanos;
    pause_ = is_repeated ? std::clamp(2 * pause_, kShortestNanos, kLongestNanos) : 0;
    until_ = after + pause_;
  }

 private:
  int64_t until_ = 0;
  int64_t pause_ = 0;
};

}  // namespace

int AvailableCores() {
  static const int cores = CountCores();
  return cores;
}

void StartThread(const char* name, std::function<void()> body) {
  const SignalsBlocked blocked;
  std::thread([name, body = std::move(body)] {
    pthread_setname_np(pthread_self(), name);
    body();
  }).detach();
}

int64_t CoarseNanos() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

int64_t NowNanos() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

bool Spin::Again() {
  constexpr int kRoundsPerYield = 16;
  // A yield that lasts this long has let another thread do real work on our core.
  constexpr int64_t kCoreWantedNanos = 50'000;
  // About what a wake-up costs, so that polling in vain at most doubles it.
  constexpr int64_t kCrowdedBudgetNanos = 8'000;
  thread_local Crowding crowding;
  if (++rounds_ % kRoundsPerYield != 0) {
    RelaxCpu();
    return true;
  }
  const int64_t before = NowNanos();
  if (rounds_ == kRoundsPerYield) deadline_ = before + budget_nanos_;
  if (crowding.IsCrowded(before)) return before < deadline_ - budget_nanos_ + kCrowdedBudgetNanos;
  sched_yield();
  const int64_t after = NowNanos();
  crowding.NoteYield(before, after);
  return after < deadline_ && after - before < kCoreWantedNanos;
}

}  // namespace shoal
