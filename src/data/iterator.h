#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "base/errors.h"
#include "data/run.h"
#include "kernel/cancellation.h"

namespace shoal::data {

// Has an iterator's owner call it again. Call it from any thread, with no lock held. It stays safe
// to call after the iterator is gone, and a needless call does no harm.
using Waker = std::function<void()>;

// What a tree of iterators may use of the owner that calls its root. It outlives them.
class IteratorContext {
 public:
  explicit IteratorContext(Waker waker) : waker_(std::move(waker)) {}

  const Waker& waker() const { return waker_; }
  // It is cancelled when no more elements are wanted.
  const std::shared_ptr<Cancellation>& cancellation() const { return cancellation_; }

  // Any loop that may go on for long without an element must ask this each time round, and return
  // kPending once it is true. It has then called the waker.
  bool ShouldYield();
  // The owner calls this whenever it has been given a thread.
  void BeginTurn();

 private:
  const Waker waker_;
  const std::shared_ptr<Cancellation> cancellation_ = std::make_shared<Cancellation>();
  int64_t deadline_ = 0;
};

enum class Poll : uint8_t {
  kReady,
  // There is nothing yet. The context's waker will be called when there may be.
  kPending,
  // There are no more elements, and every later call says the same.
  kEnd,
};

// Runs longer than this gain nothing, so nobody asks for them.
inline constexpr int64_t kMaxRunSize = 4096;

// One pass over a dataset. It never blocks: what it has done towards an element stays in its
// members while it waits, so it holds no thread then, and a caller that gives up loses nothing.
// One thread at a time calls it, in the compute pool.
class Iterator {
 public:
  virtual ~Iterator() = default;

  // With kReady, `out` has from 1 to `most` elements. A failure, returned or thrown, takes the
  // place of one element, so the next call must get past it.
  virtual Result<Poll> Next(int64_t most, Run& out) = 0;
};

// Whether Next has set its run.
inline bool IsReady(const Result<Poll>& poll) { return poll.ok() && *poll == Poll::kReady; }
inline bool IsPending(const Result<Poll>& poll) { return poll.ok() && *poll == Poll::kPending; }
inline bool IsEnd(const Result<Poll>& poll) { return poll.ok() && *poll == Poll::kEnd; }

}  // namespace shoal::data
