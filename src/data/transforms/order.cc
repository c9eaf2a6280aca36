#include "data/transforms/order.h"

#include <algorithm>
#include <deque>

#include "base/log.h"
#include "data/gatherer.h"
#include "data/sources/tensors.h"

namespace shoal::data {
namespace {

class RepeatIterator final : public Iterator {
 public:
  RepeatIterator(IteratorContext& context, DatasetPtr input, int64_t count)
      : context_(context), input_(std::move(input)), passes_left_(count) {}

  Result<Poll> Next(int64_t most, Run& out) override {
    while (passes_left_ != 0) {
      if (pass_ == nullptr) pass_ = input_->Open(context_);
      Result<Poll> poll = pass_->Next(most, out);
      has_given_ |= IsReady(poll);
      if (!IsEnd(poll)) return poll;
      pass_.reset();
      const bool was_empty = !std::exchange(has_given_, false);
      if (passes_left_ < 0 && was_empty) passes_left_ = 0;
      if (passes_left_ > 0) --passes_left_;
      if (passes_left_ != 0 && context_.ShouldYield()) return Poll::kPending;
    }
    return Poll::kEnd;
  }

 private:
  IteratorContext& context_;
  const DatasetPtr input_;
  int64_t passes_left_;
  std::unique_ptr<Iterator> pass_;
  bool has_given_ = false;
};

class TakeIterator final : public Iterator {
 public:
  TakeIterator(IteratorContext& context, const DatasetPtr& input, int64_t count)
      : input_(input->Open(context)), left_(count) {}

  Result<Poll> Next(int64_t most, Run& out) override {
    if (left_ == 0) return Poll::kEnd;
    Result<Poll> poll = input_->Next(std::min(most, left_), out);
    if (IsReady(poll)) left_ -= out.size();
    if (left_ == 0) input_.reset();
    return poll;
  }

 private:
  std::unique_ptr<Iterator> input_;
  int64_t left_;
};

class SkipIterator final : public Iterator {
 public:
  SkipIterator(IteratorContext& context, const DatasetPtr& input, int64_t count)
      : context_(context), input_(input->Open(context)), left_(count) {}

  Result<Poll> Next(int64_t most, Run& out) override {
    while (left_ > 0) {
      Run skipped;
      Result<Poll> poll = NextCaught(*input_, std::min(left_, kMaxRunSize), skipped);
      left_ -= poll.ok() ? skipped.size() : 1;
      if (!IsReady(poll)) return poll;
      if (context_.ShouldYield()) return Poll::kPending;
    }
    return input_->Next(most, out);
  }

 private:
  IteratorContext& context_;
  const std::unique_ptr<Iterator> input_;
  int64_t left_;
};

class ShardIterator final : public Iterator {
 public:
  ShardIterator(IteratorContext& context, const DatasetPtr& input, int64_t num_shards,
                int64_t index, bool must_have_one)
      : context_(context),
        input_(input->Open(context)),
        num_shards_(num_shards),
        to_skip_(index),
        lacks_one_(must_have_one) {}

  Result<Poll> Next(int64_t most, Run& out) override {
    do {
      const int64_t span =
          std::min(to_skip_, kMaxRunSize) + 1 + (most - 1) * std::min(num_shards_, kMaxRunSize);
      Run all;
      Result<Poll> poll = NextCaught(*input_, std::min(span, kMaxRunSize), all);
      if (!poll.ok()) to_skip_ = (to_skip_ == 0 ? num_shards_ : to_skip_) - 1;
      if (IsEnd(poll) && std::exchange(lacks_one_, false)) {
        return InvalidArgument("the dataset has too few elements for ", num_shards_, " shards");
      }
      if (!IsReady(poll)) return poll;
      Collection own;
      while (to_skip_ < all.size()) {
        all.TakeFront(std::exchange(to_skip_, num_shards_ - 1));
        own.Add(all.TakeFront(1));
      }
      to_skip_ -= all.size();
      if (own.size() == 0) continue;
      lacks_one_ = false;
      out = own.Take();
      return Poll::kReady;
    } while (!context_.ShouldYield());
    return Poll::kPending;
  }

 private:
  IteratorContext& context_;
  const std::unique_ptr<Iterator> input_;
  const int64_t num_shards_;
  int64_t to_skip_;
  bool lacks_one_;
};

class ConcatenateIterator final : public Iterator {
 public:
  ConcatenateIterator(IteratorContext& context, const DatasetPtr& first, DatasetPtr second)
      : context_(context), input_(first->Open(context)), second_(std::move(second)) {}

  Result<Poll> Next(int64_t most, Run& out) override {
    Result<Poll> poll = input_->Next(most, out);
    if (!IsEnd(poll) || second_ == nullptr) return poll;
    input_ = std::exchange(second_, nullptr)->Open(context_);
    return input_->Next(most, out);
  }

 private:
  IteratorContext& context_;
  std::unique_ptr<Iterator> input_;
  DatasetPtr second_;
};

class ZipIterator final : public Iterator {
 public:
  ZipIterator(IteratorContext& context, const std::vector<DatasetPtr>& inputs) {
    for (const DatasetPtr& input : inputs) sides_.push_back({input->Open(context)});
  }

  Result<Poll> Next(int64_t most, Run& out) override {
    Status failure;
    for (Side& side : sides_) {
      if (side.ready.empty() && side.failure.ok()) {
        const Result<Poll> poll = NextCaught(*side.input, most, side.ready);
        if (IsPending(poll)) return Poll::kPending;
        if (IsEnd(poll)) {
          sides_.clear();
          break;
        }
        side.failure = poll.status();
      }
      most = std::min(most, side.failure.ok() ? side.ready.size() : 1);
      if (failure.ok()) failure = side.failure;
    }
    if (sides_.empty()) return failure.ok() ? Result<Poll>(Poll::kEnd) : failure;
    std::vector<Column> columns;
    for (Side& side : sides_) {
      if (!std::exchange(side.failure, OkStatus()).ok()) continue;
      out = side.ready.TakeFront(most);
      std::ranges::move(out.columns(), std::back_inserter(columns));
    }
    if (!failure.ok()) return failure;
    out = Run(std::move(columns), most);
    return Poll::kReady;
  }

 private:
  // What an input has given and the others have yet to match.
  struct Side {
    std::unique_ptr<Iterator> input;
    Run ready;
    Status failure;
  };

  // Empty after the end.
  std::vector<Side> sides_;
};

class IgnoreErrorsIterator final : public Iterator {
 public:
  IgnoreErrorsIterator(IteratorContext& context, const DatasetPtr& input, bool logs)
      : context_(context), input_(input->Open(context)), logs_(logs) {}

  Result<Poll> Next(int64_t most, Run& out) override {
    do {
      Result<Poll> poll = NextCaught(*input_, most, out);
      if (poll.ok() || poll.status().code() == Code::kResourceExhausted) return poll;
      if (logs_) Log(LogLevel::kWarning, "left out an element: ", poll.status().message());
    } while (!context_.ShouldYield());
    return Poll::kPending;
  }

 private:
  IteratorContext& context_;
  const std::unique_ptr<Iterator> input_;
  const bool logs_;
};

class WindowIterator final : public Iterator {
 public:
  WindowIterator(IteratorContext& context, const DatasetPtr& input, int64_t span, int64_t shift,
                 int64_t stride, bool drops_remainder)
      : context_(context),
        input_(input->Open(context)),
        span_(span),
        shift_(shift),
        stride_(stride),
        drops_remainder_(drops_remainder) {}

  Result<Poll> Next(int64_t /*most*/, Run& out) override {
    while (std::ssize(held_) < span_) {
      Run run;
      Result<Poll> poll = input_->Next(1, run);
      if (IsEnd(poll)) break;
      if (!IsReady(poll)) return poll;
      if (to_skip_ == 0) held_.push_back(std::move(run));
      to_skip_ = std::max<int64_t>(to_skip_ - 1, 0);
      if (context_.ShouldYield()) return Poll::kPending;
    }
    if (held_.empty() || (drops_remainder_ && std::ssize(held_) < span_)) return Poll::kEnd;
    Collection members;
    for (size_t i = 0; i < held_.size(); i += stride_) members.Add(held_[i]);
    const int64_t dropped = std::min(shift_, std::ssize(held_));
    held_.erase(held_.begin(), held_.begin() + dropped);
    to_skip_ = shift_ - dropped;
    const int64_t size = members.size();
    Element windows;
    for (Column& column : members.Take().columns()) {
      const Run rows({std::move(column)}, size);
      windows.push_back(DatasetTensor(DatasetOf<RunIterator>({.cardinality = size}, rows)));
    }
    out = Run(std::move(windows));
    return Poll::kReady;
  }

 private:
  IteratorContext& context_;
  const std::unique_ptr<Iterator> input_;
  const int64_t span_;
  const int64_t shift_;
  const int64_t stride_;
  const bool drops_remainder_;
  std::deque<Run> held_;
  int64_t to_skip_ = 0;
};

}  // namespace

DatasetPtr Repeated(const DatasetPtr& input, int64_t count) {
  int64_t size = input->cardinality();
  if (count == 0) {
    size = 0;
  } else if (count < 0 && size != 0) {
    size = kInfiniteCardinality;
  } else if (size > 0 && __builtin_mul_overflow(size, count, &size)) {
    size = kUnknownCardinality;
  }
  return DatasetOf<RepeatIterator>(Dataset::After({input}, size), input, size == 0 ? 0 : count);
}

DatasetPtr Taken(const DatasetPtr& input, int64_t count) {
  if (count < 0) return input;
  const int64_t all = input->cardinality();
  const int64_t size = all == kInfiniteCardinality ? count : std::min(all, count);
  return DatasetOf<TakeIterator>(Dataset::After({input}, size), input, count);
}

DatasetPtr Skipped(const DatasetPtr& input, int64_t count) {
  if (count < 0) return Repeated(input, 0);
  const int64_t all = input->cardinality();
  const int64_t size = all < 0 ? all : std::max<int64_t>(all - count, 0);
  return DatasetOf<SkipIterator>(Dataset::After({input}, size), input, count);
}

DatasetPtr Sharded(const DatasetPtr& input, int64_t num_shards, int64_t index, bool must_have_one) {
  if (index < 0 || index >= num_shards) {
    throw Error(InvalidArgument("index must be between 0 and ", num_shards - 1, ", not ", index));
  }
  if (num_shards == 1 && !must_have_one) return input;
  const int64_t all = input->cardinality();
  const int64_t size = all < 0 ? all : all / num_shards + (index < all % num_shards ? 1 : 0);
  return DatasetOf<ShardIterator>(Dataset::After({input}, size), input, num_shards, index,
                                  must_have_one);
}

DatasetPtr Concatenated(const DatasetPtr& first, const DatasetPtr& second) {
  const int64_t a = first->cardinality();
  const int64_t b = second->cardinality();
  int64_t size = kUnknownCardinality;
  if (a == kInfiniteCardinality || b == kInfiniteCardinality) size = kInfiniteCardinality;
  if (a >= 0 && b >= 0 && a <= INT64_MAX - b) size = a + b;
  return DatasetOf<ConcatenateIterator>(Dataset::After({first, second}, size), first, second);
}

DatasetPtr Zipped(const std::vector<DatasetPtr>& inputs) {
  int64_t size = kInfiniteCardinality;
  for (const DatasetPtr& input : inputs) {
    const int64_t own = input->cardinality();
    if (own != kInfiniteCardinality)
      size = size == kInfiniteCardinality ? own : std::min(size, own);
  }
  return DatasetOf<ZipIterator>(Dataset::After(inputs, size), inputs);
}

DatasetPtr WithoutFailures(const DatasetPtr& input, bool logs_them) {
  return DatasetOf<IgnoreErrorsIterator>(Dataset::After({input}, kUnknownCardinality), input,
                                         logs_them);
}

DatasetPtr Windowed(const DatasetPtr& input, int64_t size, int64_t shift, int64_t stride,
                    bool drops_remainder) {
  if (size - 1 > (INT64_MAX - 1) / stride) throw Error(InvalidArgument("the window is too long"));
  const int64_t span = (size - 1) * stride + 1;
  const int64_t all = input->cardinality();
  const int64_t starts = drops_remainder ? std::max<int64_t>(all - span + 1, 0) : all;
  const int64_t count = all < 0 ? all : starts / shift + (starts % shift != 0 ? 1 : 0);
  return DatasetOf<WindowIterator>(Dataset::After({input}, count), input, span, shift, stride,
                                   drops_remainder);
}

}  // namespace shoal::data
