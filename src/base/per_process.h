#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

namespace shoal {

// Differs between a process and each child that it forks.
uint32_t ForkGeneration();
// How often this process and its ancestors have forked. It rises in parent and child alike.
uint32_t ForkCount();
// Held across fork(), so that a child never inherits it locked.
std::recursive_mutex& PerProcessMutex();

// The process's one T, made on first use and never destroyed, so that threads may use it during
// exit. A forked child inherits no threads, so it gets a new T.
template <typename T>
T& PerProcess() {
  struct Instance {
    uint32_t generation = ForkGeneration();
    T value;
  };
  static constinit std::atomic<Instance*> current = nullptr;
  Instance* instance = current.load(std::memory_order_acquire);
  if (instance == nullptr || instance->generation != ForkGeneration()) [[unlikely]] {
    const std::lock_guard lock(PerProcessMutex());
    instance = current.load(std::memory_order_acquire);
    if (instance == nullptr || instance->generation != ForkGeneration()) {
      instance = new Instance;
      current.store(instance, std::memory_order_release);
    }
  }
  return instance->value;
}

}  // namespace shoal
