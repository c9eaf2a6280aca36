#include "data/transforms/interleave.h"

#include <algorithm>
#include <deque>

#include "base/threads.h"
#include "data/gatherer.h"
#include "data/read_ahead.h"

namespace shoal::data {
namespace {

class FailureIterator final : public Iterator {
 public:
  explicit FailureIterator(Status failure) : failure_(std::move(failure)) {}

  Result<Poll> Next(int64_t /*most*/, Run& /*out*/) override {
    if (failure_.ok()) return Poll::kEnd;
    return std::exchange(failure_, OkStatus());
  }

 private:
  Status failure_;
};

class InterleaveIterator final : public Iterator {
 public:
  InterleaveIterator(IteratorContext& context, const DatasetPtr& input, CapturedFunction function,
                     const InterleaveOptions& options)
      : context_(context),
        input_(input->Open(context)),
        function_(std::move(function)),
        options_(options) {}

  Result<Poll> Next(int64_t most, Run& out) override {
    // How many turns in a row have found nothing ready.
    int64_t idle_turns = 0;
    do {
      if (options_.is_parallel) OpenInAdvance();
      const Result<Poll> filled = FillSlot();
      if (IsEnd(filled) && num_open_ == 0) return Poll::kEnd;
      Result<Poll> poll = IsReady(filled) ? TakeTurn(most, out) : filled;
      if (IsPending(poll) && (!options_.is_sloppy || ++idle_turns > std::ssize(slots_)))
        return poll;
      if (IsReady(poll) || !poll.ok()) return poll;
      if (!options_.passes_on_blocks || IsPending(poll)) given_ = 0;
      EndTurn();
    } while (!context_.ShouldYield());
    return Poll::kPending;
  }

 private:
  using Slot = std::unique_ptr<Iterator>;

  // Gives kReady once the slot whose turn it is has an iterator.
  Result<Poll> FillSlot() {
    if (turn_ < slots_.size() && slots_[turn_] != nullptr) return Poll::kReady;
    if (opened_.empty()) {
      if (Result<Poll> poll = OpenNext(); !IsReady(poll)) return poll;
    }
    if (turn_ == slots_.size()) slots_.emplace_back();
    slots_[turn_] = std::move(opened_.front());
    opened_.pop_front();
    ++num_open_;
    return Poll::kReady;
  }

  Result<Poll> TakeTurn(int64_t most, Run& out) {
    Slot& slot = slots_[turn_];
    Result<Poll> poll = NextCaught(*slot, std::min(most, options_.block_length - given_), out);
    if (IsEnd(poll)) {
      const bool has_successor = std::ssize(opened_) > options_.cycle_length - num_open_;
      if (options_.passes_on_blocks && !has_successor && input_ != nullptr) return Poll::kPending;
      if (has_successor) given_ = 0;
      slot.reset();
      --num_open_;
    }
    if (IsReady(poll)) given_ += out.size();
    // TensorFlow counts a failure towards a block only in the parallel form.
    if (!poll.ok() && options_.is_parallel) ++given_;
    if (given_ == options_.block_length) {
      given_ = 0;
      EndTurn();
    }
    return poll;
  }

  // Slots are added in the first round, as long as there are datasets for them.
  void EndTurn() {
    const bool can_grow = std::ssize(slots_) < options_.cycle_length;
    turn_ = turn_ + 1 < slots_.size() + (can_grow ? 1 : 0) ? turn_ + 1 : 0;
  }

  // Adds an iterator over the next element's dataset to `opened_`.
  Result<Poll> OpenNext() try {
    if (input_ == nullptr) return Poll::kEnd;
    Run given;
    if (!call_.is_started()) {
      Result<Poll> poll = input_->Next(1, given);
      if (IsEnd(poll)) input_.reset();
      if (!IsReady(poll)) return poll;
    }
    auto results = function_.Await(call_, context_, [&] { return given.At(0); });
    if (!results) return Poll::kPending;
    SHOAL_ASSIGN_OR_RETURN(const Element made, *std::move(results));
    if (made.size() != 1) return InvalidArgument("the function must return one dataset");
    opened_.push_back(Open(DatasetIn(made[0])));
    return Poll::kReady;
  } catch (const std::exception&) {
    return CurrentExceptionStatus();
  }

  Slot Open(const DatasetPtr& dataset) const {
    if (!options_.is_parallel) return dataset->Open(context_);
    constexpr int64_t kPureRunSize = 256;
    const bool is_pure = dataset->traits().is_pure;
    const int64_t block = std::min(options_.block_length, kMaxRunSize);
    const int64_t run_size = is_pure ? std::max(block, kPureRunSize) : block;
    return std::make_unique<ReadAhead>(context_, OpenerOf(dataset),
                                       ReadAhead::Options{.capacity = 2 * run_size,
                                                          .max_bytes = size_t{4} << 20,
                                                          .is_pure = is_pure,
                                                          .run_size = run_size,
                                                          .starts_at_once = true});
  }

  void OpenInAdvance() {
    constexpr int64_t kSpares = 2;
    while (num_open_ + std::ssize(opened_) - kSpares < options_.cycle_length) {
      const Result<Poll> poll = OpenNext();
      if (!poll.ok()) opened_.push_back(std::make_unique<FailureIterator>(poll.status()));
      if (IsPending(poll) || IsEnd(poll) || context_.ShouldYield()) return;
    }
  }

  IteratorContext& context_;
  // Null after its end.
  std::unique_ptr<Iterator> input_;
  const CapturedFunction function_;
  const InterleaveOptions options_;
  Awaited<Element> call_;
  // These have no slot yet.
  std::deque<Slot> opened_;
  std::vector<Slot> slots_;
  int64_t num_open_ = 0;
  size_t turn_ = 0;
  // How many elements this turn has given.
  int64_t given_ = 0;
};

}  // namespace

DatasetPtr Interleaved(const DatasetPtr& input, const CapturedFunction& function,
                       InterleaveOptions options) {
  if (options.cycle_length == kAutotune) options.cycle_length = AvailableCores();
  if (options.cycle_length < 1 || options.block_length < 1) {
    throw Error(InvalidArgument("cycle_length and block_length must be greater than zero, not ",
                                options.cycle_length, " and ", options.block_length));
  }
  if (options.cycle_length == 1) options.block_length = INT64_MAX;
  return DatasetOf<InterleaveIterator>(
      function.AddedTo(Dataset::After({input}, kUnknownCardinality)), input, function, options);
}

}  // namespace shoal::data
