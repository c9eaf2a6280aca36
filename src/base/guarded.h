#pragma once

#include <mutex>
#include <utility>

namespace shoal {

// State that can be reached only while its mutex is held.
template <typename T>
class Guarded {
 public:
  class Access {
   public:
    Access(std::mutex& mutex, T& state) : lock_(mutex), state_(&state) {}
    T* operator->() const { return state_; }
    T& operator*() const { return *state_; }
    // For waiting on a condition variable.
    std::unique_lock<std::mutex>& lock() { return lock_; }

   private:
    std::unique_lock<std::mutex> lock_;
    T* state_;
  };

  Guarded() = default;
  explicit Guarded(T state) : state_(std::move(state)) {}

  Access Lock() const { return Access(mutex_, state_); }

 private:
  mutable std::mutex mutex_;
  mutable T state_{};
};

}  // namespace shoal
