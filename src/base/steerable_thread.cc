#include "base/steerable_thread.h"

#include <unistd.h>

#include "base/per_process.h"

namespace shoal {
namespace {

pid_t ThreadId() {
  thread_local pid_t id = 0;
  // The thread that forks goes on in the child, under another id.
  thread_local uint32_t generation = 0;
  if (id == 0 || generation != ForkGeneration()) {
    id = gettid();
    generation = ForkGeneration();
  }
  return id;
}

}  // namespace

SteerableThread::SteerableThread() : id_(ThreadId()), last_core_(sched_getcpu()) {}

SteerableThread::~SteerableThread() {
  if (is_steered_) sched_setaffinity(0, sizeof(cores_), &cores_);
}

void SteerableThread::SteerAwayFrom(int core) {
  if (is_steered_ || core == kNoCore || sched_getaffinity(id_, sizeof(cores_), &cores_) != 0)
    return;
  cpu_set_t others = cores_;
  CPU_CLR(core, &others);
  is_steered_ = CPU_COUNT(&others) > 0 && sched_setaffinity(id_, sizeof(others), &others) == 0;
}

}  // namespace shoal
