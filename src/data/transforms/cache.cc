#include "data/transforms/cache.h"

#include "base/counted_allocator.h"
#include "base/guarded.h"

namespace shoal::data {
namespace {

using CachedRuns = CountedVector<Run>;
// It holds null until a pass has reached the end.
using MemoryCache = Guarded<std::shared_ptr<const CachedRuns>>;

class MemoryCacheWriter final : public Iterator {
 public:
  MemoryCacheWriter(std::unique_ptr<Iterator> input, std::shared_ptr<MemoryCache> cache)
      : input_(std::move(input)), cache_(std::move(cache)) {}

  Result<Poll> Next(int64_t most, Run& out) override {
    // Elements that a lack of memory has cost must not be missing from later passes too.
    std::shared_ptr<CachedRuns> runs = std::move(runs_);
    Result<Poll> poll = input_->Next(most, out);
    if (runs == nullptr || poll.status().code() == Code::kResourceExhausted) return poll;
    if (IsReady(poll)) runs->push_back(out = out.Kept());
    if (!IsEnd(poll)) {
      runs_ = std::move(runs);
    } else if (auto cached = cache_->Lock(); *cached == nullptr) {
      *cached = std::move(runs);
    }
    return poll;
  }

 private:
  const std::unique_ptr<Iterator> input_;
  const std::shared_ptr<MemoryCache> cache_;
  // Null once this pass has nothing to keep.
  std::shared_ptr<CachedRuns> runs_ = std::make_shared<CachedRuns>();
};

class MemoryCacheReader final : public Iterator {
 public:
  explicit MemoryCacheReader(std::shared_ptr<const CachedRuns> runs) : runs_(std::move(runs)) {}

  Result<Poll> Next(int64_t most, Run& out) override {
    if (rest_.empty()) {
      if (next_ == runs_->size()) return Poll::kEnd;
      rest_ = (*runs_)[next_++];
    }
    out = rest_.TakeFront(most);
    return Poll::kReady;
  }

 private:
  const std::shared_ptr<const CachedRuns> runs_;
  size_t next_ = 0;
  Run rest_;
};

}  // namespace

DatasetPtr CachedInMemory(const DatasetPtr& input) {
  const auto open = [input, cache = std::make_shared<MemoryCache>()](
                        IteratorContext& context) -> std::unique_ptr<Iterator> {
    if (auto runs = *cache->Lock()) return std::make_unique<MemoryCacheReader>(std::move(runs));
    return std::make_unique<MemoryCacheWriter>(input->Open(context), cache);
  };
  return Dataset::Make(Dataset::After({input}, input->cardinality()), open);
}

}  // namespace shoal::data
