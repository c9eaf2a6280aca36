#pragma once

#include <memory>
#include <vector>

#include "data/iterator.h"

namespace shoal::data {

// Joining more than this into one run would cost more in copies than it saves in calls.
inline constexpr size_t kMaxJoinedBytes = size_t{1} << 20;

// Elements that are being collected for one run.
class Collection {
 public:
  int64_t size() const { return size_; }
  size_t bytes() const { return bytes_; }
  // Whether a run of at most `most` elements should take no more.
  bool IsEnoughFor(int64_t most) const {
    if (size_ >= most || bytes_ >= kMaxJoinedBytes) return true;
    return !runs_.empty() && (runs_.back().bytes() > kLargeBytes || runs_.back().is_traced_batch());
  }

  void Add(Run run) {
    size_ += run.size();
    bytes_ += run.bytes();
    runs_.push_back(std::move(run));
  }
  // It is left empty, even if this throws.
  Run Take() { return Run::Join(std::exchange(*this, {}).runs_); }

 private:
  static constexpr size_t kLargeBytes = size_t{128} << 10;

  std::vector<Run> runs_;
  int64_t size_ = 0;
  size_t bytes_ = 0;
};

// Joins the short runs that another iterator has ready into longer ones.
class Gatherer final : public Iterator {
 public:
  Gatherer(IteratorContext& context, std::unique_ptr<Iterator> input)
      : context_(context), input_(std::move(input)) {}

  Result<Poll> Next(int64_t most, Run& out) override;

 private:
  IteratorContext& context_;
  const std::unique_ptr<Iterator> input_;
  // It came after the elements that were given last.
  Status failure_;
};

// Next, with what it throws returned, for a caller that holds elements which come before that.
Result<Poll> NextCaught(Iterator& input, int64_t most, Run& out);

}  // namespace shoal::data
