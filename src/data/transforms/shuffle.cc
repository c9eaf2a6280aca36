#include "data/transforms/shuffle.h"

#include <algorithm>
#include <deque>

#include "base/counted_allocator.h"
#include "base/guarded.h"
#include "data/gatherer.h"
#include "simd/philox.h"

namespace shoal::data {
namespace {

// The random stream of each pass. Thread-safe.
class PassSeeds {
 public:
  PassSeeds(int64_t seed, int64_t seed2, bool reshuffles)
      : stream_(seed, seed2), reshuffles_(reshuffles), words_(simd::PhiloxWords(stream_)) {}

  simd::Philox Next() {
    if (!reshuffles_) return stream_;
    auto words = words_.Lock();
    const int64_t seed = words->Next();
    return {seed, words->Next()};
  }

 private:
  const simd::Philox stream_;
  const bool reshuffles_;
  Guarded<simd::PhiloxWords> words_;
};

class ShuffleIterator final : public Iterator {
 public:
  ShuffleIterator(IteratorContext& context, const DatasetPtr& input, int64_t capacity,
                  const std::shared_ptr<PassSeeds>& seeds)
      : context_(context),
        input_(input->Open(context)),
        capacity_(capacity),
        random_(seeds->Next()) {}

  Result<Poll> Next(int64_t most, Run& out) override {
    if (!failure_.ok()) return std::exchange(failure_, OkStatus());
    Collection drawn;
    while (!drawn.IsEnoughFor(most)) {
      Result<Poll> poll = Fill(most - drawn.size() - 1);
      if (IsEnd(poll) && !buffer_.empty()) poll = Poll::kReady;
      if (!IsReady(poll) && drawn.size() == 0) return poll;
      failure_ = poll.status();
      if (!IsReady(poll)) break;
      Run& chosen = buffer_[random_.Next() % buffer_.size()];
      drawn.Add(std::exchange(chosen, buffer_.front()));
      buffer_.pop_front();
    }
    out = drawn.Take();
    if (input_ != nullptr) Compact(2 * out.size());
    return Poll::kReady;
  }

 private:
  // Gives kReady once the buffer is full. `later` more elements will be needed straight after.
  Result<Poll> Fill(int64_t later) try {
    while (std::ssize(buffer_) < capacity_) {
      if (arrived_.empty()) {
        if (input_ == nullptr) return Poll::kEnd;
        const int64_t room = std::min(capacity_ - std::ssize(buffer_), kMaxRunSize);
        Result<Poll> poll = input_->Next(std::min(room + later, kMaxRunSize), arrived_);
        if (IsEnd(poll)) input_.reset();
        if (!IsReady(poll)) return poll;
        if (context_.ShouldYield()) return Poll::kPending;
      }
      buffer_.push_back(arrived_.Slice(0, 1));
      arrived_.TakeFront(1);
    }
    return Poll::kReady;
  } catch (const std::exception&) {
    return CurrentExceptionStatus();
  }

  // The last element of a run would pin all the others, and the buffer would take many times its
  // size. So `count` places are looked at in turn, and such survivors are copied together.
  void Compact(int64_t count) try {
    std::vector<Run*> places;
    Collection survivors;
    for (count = std::min(count, std::ssize(buffer_)); count > 0; --count) {
      cursor_ = (cursor_ + 1) % buffer_.size();
      if (!buffer_[cursor_].pins_mostly_waste()) continue;
      places.push_back(&buffer_[cursor_]);
      survivors.Add(buffer_[cursor_]);
    }
    if (places.empty()) return;
    Run together = survivors.Take().Kept();
    for (Run* place : places) *place = together.TakeFront(1);
  } catch (const Error&) {
    // The elements stay where they are.
  }

  IteratorContext& context_;
  // Null after its end.
  std::unique_ptr<Iterator> input_;
  const int64_t capacity_;
  simd::PhiloxWords random_;
  Run arrived_;
  std::deque<Run, CountedAllocator<Run>> buffer_;
  size_t cursor_ = 0;
  // It came after the elements that were given last.
  Status failure_;
};

}  // namespace

DatasetPtr Shuffled(const DatasetPtr& input, int64_t buffer_size, int64_t seed, int64_t seed2,
                    bool reshuffles) {
  if (buffer_size == kUnknownCardinality) buffer_size = INT64_MAX;
  if (buffer_size < 1) {
    throw Error(InvalidArgument("buffer_size must be greater than zero, not ", buffer_size));
  }
  return DatasetOf<ShuffleIterator>(Dataset::After({input}, input->cardinality()), input,
                                    buffer_size,
                                    std::make_shared<PassSeeds>(seed, seed2, reshuffles));
}

}  // namespace shoal::data
