#pragma once

namespace shoal {

// Keeps exit() from destroying a library's static objects while a thread is inside that library.
// The engine's threads run until the process is gone, so a kernel may be under way at its exit.
//
// The exit waits for the guards that are held, so hold one briefly. Once it has begun, a new guard
// is not held, and its maker must leave the library alone.
class ExitGuard {
 public:
  ExitGuard();
  ExitGuard(const ExitGuard&) = delete;
  ExitGuard& operator=(const ExitGuard&) = delete;
  ~ExitGuard();

  bool is_held() const { return is_held_; }

 private:
  bool is_held_;
};

}  // namespace shoal
