#include "base/per_process.h"

#include <pthread.h>

namespace shoal {
namespace {

std::atomic<uint32_t> generation = 0;
std::atomic<uint32_t> forks = 0;
std::recursive_mutex first_mutex;
std::recursive_mutex* mutex = &first_mutex;

void BeforeFork() {
  mutex->lock();
  ++forks;
}

void AfterForkInChild() {
  generation.fetch_add(1, std::memory_order_relaxed);
  // The child's thread has another id, so it cannot unlock a recursive mutex.
  mutex = new std::recursive_mutex;
}

[[maybe_unused]] const int kForkHandlers = pthread_atfork(
    BeforeFork, [] { mutex->unlock(); }, AfterForkInChild);

}  // namespace

uint32_t ForkGeneration() { return generation.load(std::memory_order_relaxed); }
uint32_t ForkCount() { return forks; }
std::recursive_mutex& PerProcessMutex() { return *mutex; }

}  // namespace shoal
