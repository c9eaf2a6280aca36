#include "base/exit_guard.h"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "base/per_process.h"

namespace shoal {
namespace {

struct Guards {
  std::atomic<int> count = 0;
  std::atomic<bool> is_exiting = false;
};

void AwaitGuards() {
  Guards& guards = PerProcess<Guards>();
  guards.is_exiting = true;
  while (guards.count != 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

struct MainThreadSentinel {
  ~MainThreadSentinel() { AwaitGuards(); }
};

// A library makes its static objects on first use, and those are destroyed before any handler that
// was registered earlier runs. But exit() begins with the objects of the thread that calls it.
[[gnu::constructor]] void WatchMainThread() {
  if (gettid() != getpid()) return;
  [[maybe_unused]] thread_local const MainThreadSentinel sentinel;
}

}  // namespace

ExitGuard::ExitGuard() {
  Guards& guards = PerProcess<Guards>();
  ++guards.count;
  is_held_ = !guards.is_exiting;
}

ExitGuard::~ExitGuard() {
  --PerProcess<Guards>().count;
  // For an exit from another thread. By now the library has made most of its objects.
  [[maybe_unused]] static const int registered = std::atexit(AwaitGuards);
}

}  // namespace shoal
