#include "data/iterator.h"

#include "base/threads.h"

namespace shoal::data {

bool IteratorContext::ShouldYield() {
  if (CoarseNanos() < deadline_) return false;
  waker_();
  return true;
}

void IteratorContext::BeginTurn() {
  // Steps that share the pool wait no longer than about this for a thread.
  constexpr int64_t kTurnNanos = 5'000'000;
  deadline_ = CoarseNanos() + kTurnNanos;
}

}  // namespace shoal::data
