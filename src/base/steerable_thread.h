#pragma once

#include <sched.h>
#include <sys/types.h>

namespace shoal {

inline constexpr int kNoCore = -1;

// The thread that makes it, which any thread can keep off one core for as long as this lives.
//
// The kernel often queues a woken thread behind its busy waker, and leaves it there for
// milliseconds after another core has fallen idle. Not thread-safe.
class SteerableThread {
 public:
  SteerableThread();
  SteerableThread(const SteerableThread&) = delete;
  SteerableThread& operator=(const SteerableThread&) = delete;
  // Gives the thread all its cores again. It must run on that thread.
  ~SteerableThread();

  // Does nothing the second time, or if the thread has no other core.
  void SteerAwayFrom(int core);
  // Where it ran when this was made.
  int last_core() const { return last_core_; }

 private:
  const pid_t id_;
  const int last_core_;
  cpu_set_t cores_;
  bool is_steered_ = false;
};

}  // namespace shoal
