#pragma once

#include <cstddef>
#include <cstdint>

#include "base/function_ref.h"

namespace shoal {

void ParallelForInPool(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body);

// Calls body(begin, end) over disjoint ranges that cover [0, count), on this thread and on idle
// pool threads. Every range begins at a multiple of `grain`, which should be about 20 microseconds
// of work. The caller runs nothing else meanwhile and waits only for ranges already begun, so it
// may hold a lock. After an exception no more ranges are begun, and the first is rethrown here.
template <typename Body>
void ParallelFor(int64_t count, int64_t grain, const Body& body) {
  if (count > grain) {
    ParallelForInPool(count, grain, body);
  } else if (count > 0) {
    body(int64_t{0}, count);
  }
}

// Whether this thread works for a loop that has enough left for every other core. A loop within
// that runs on this thread alone.
bool AreCoresTaken();

// Whether this thread works for a loop whose ranges any thread might have taken.
bool IsInSharedLoop();

// memcpy that uses all cores, and bypasses the cache, when the size warrants it.
void ParallelCopy(void* to, const void* from, size_t bytes);

// memcpy for one piece of an output too large for the cache (see kStreamingBytes).
void StreamingCopy(void* to, const void* from, size_t bytes);
inline constexpr size_t kStreamingBytes = size_t{16} << 20;

}  // namespace shoal
