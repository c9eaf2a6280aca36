#include "data/transforms/map.h"

#include <algorithm>
#include <deque>

#include "base/threads.h"
#include "data/read_ahead.h"
#include "data/sources/tensors.h"
#include "data/transforms/applier.h"

namespace shoal::data {
namespace {

// What a call that failed with kOutOfRange means for the dataset.
Result<Poll> AfterOutOfRange(const Status& failure, bool keeps_cardinality) {
  if (!keeps_cardinality) return Poll::kEnd;
  return InvalidArgument("the function failed with OutOfRange: ", failure.message());
}

class MapIterator final : public Iterator {
 public:
  MapIterator(IteratorContext& context, const DatasetPtr& input, CapturedFunction function,
              bool keeps_cardinality)
      : applier_(std::in_place, context, input->Open(context), std::move(function)),
        keeps_cardinality_(keeps_cardinality) {}

  Result<Poll> Next(int64_t most, Run& out) override {
    if (!applier_) return Poll::kEnd;
    Run given;
    Result<Poll> poll = applier_->Next(most, given, out);
    if (poll.status().code() != Code::kOutOfRange || !applier_->has_function_failed()) return poll;
    if (!keeps_cardinality_) applier_.reset();
    return AfterOutOfRange(poll.status(), keeps_cardinality_);
  }

 private:
  // Empty once the function has ended the dataset.
  std::optional<Applier> applier_;
  const bool keeps_cardinality_;
};

// The results for the elements of one run.
class RunMapIterator final : public Iterator {
 public:
  RunMapIterator(IteratorContext& context, const Run& run, const CapturedFunction& function)
      : applier_(context, std::make_unique<RunIterator>(context, run), function) {}

  Result<Poll> Next(int64_t most, Run& out) override {
    Run given;
    return applier_.Next(most, given, out);
  }

 private:
  Applier applier_;
};

// Cuts its input into runs, and maps several of them at a time in the pool.
class ParallelMapIterator final : public Iterator {
 public:
  ParallelMapIterator(IteratorContext& context, const DatasetPtr& input, CapturedFunction function,
                      bool keeps_cardinality, int64_t max_jobs)
      : context_(context),
        input_(std::in_place, context, input->Open(context)),
        function_(std::move(function)),
        keeps_cardinality_(keeps_cardinality),
        is_pure_(function_.AddedTo(input->traits()).is_pure),
        max_jobs_(max_jobs) {}

  Result<Poll> Next(int64_t most, Run& out) override {
    most_asked_ = std::max(most_asked_, most);
    while (true) {
      StartJobs();
      if (jobs_.empty()) return input_ ? Poll::kPending : Poll::kEnd;
      Job& job = jobs_.front();
      const bool is_call = job.results != nullptr;
      Result<Poll> poll = is_call ? job.results->Next(most, out) : job.failure;
      if (IsPending(poll)) return poll;
      if (IsReady(poll)) element_bytes_ = std::max(job.element_bytes, out.bytes() / out.size());
      job.left -= IsReady(poll) ? out.size() : 1;
      if (job.left == 0 || IsEnd(poll)) jobs_.pop_front();
      if (IsEnd(poll)) continue;
      if (!is_call || poll.status().code() != Code::kOutOfRange) return poll;
      if (!keeps_cardinality_) {
        jobs_.clear();
        input_.reset();
      }
      return AfterOutOfRange(poll.status(), keeps_cardinality_);
    }
  }

 private:
  // The mapping of one run, or a failure of the input.
  struct Job {
    std::unique_ptr<ReadAhead> results;
    Status failure;
    int64_t left = 1;
    size_t element_bytes = 0;
  };

  // Long runs share the cost of a job among small elements. The first are short, since a small
  // element may have large results.
  int64_t RunSize() const {
    constexpr int64_t kUnaskedRunSize = 256;
    constexpr size_t kUnaskedRunBytes = size_t{64} << 10;
    constexpr size_t kAskedRunBytes = size_t{2} << 20;
    if (element_bytes_ == 0 || function_.effects() == OpEffects::kChangesState) return 1;
    const auto fitting = [&](size_t bytes) { return static_cast<int64_t>(bytes / element_bytes_); };
    const int64_t asked = std::min(most_asked_, fitting(kAskedRunBytes));
    const int64_t unasked = is_pure_ ? std::min(kUnaskedRunSize, fitting(kUnaskedRunBytes)) : 0;
    return std::max({asked, unasked, int64_t{1}});
  }

  void StartJobs() {
    while (input_ && std::ssize(jobs_) < max_jobs_ &&
           (jobs_.empty() || jobs_.back().failure.ok())) {
      Run run;
      const Result<Poll> poll = NextCaught(*input_, RunSize(), run);
      if (IsEnd(poll)) input_.reset();
      if (!poll.ok()) jobs_.push_back({.failure = poll.status()});
      if (!IsReady(poll)) return;
      const auto open = [run, function = function_](IteratorContext& context) {
        return std::make_unique<RunMapIterator>(context, run, function);
      };
      const ReadAhead::Options whole{
          .capacity = run.size(), .run_size = run.size(), .starts_at_once = true};
      jobs_.push_back({.results = std::make_unique<ReadAhead>(context_, open, whole),
                       .left = run.size(),
                       .element_bytes = run.bytes() / run.size()});
    }
  }

  IteratorContext& context_;
  // Empty after its end.
  std::optional<Gatherer> input_;
  const CapturedFunction function_;
  const bool keeps_cardinality_;
  const bool is_pure_;
  const int64_t max_jobs_;
  std::deque<Job> jobs_;
  int64_t most_asked_ = 1;
  // The larger of a recent element's size and its results'. It is 0 before the first.
  size_t element_bytes_ = 0;
};

}  // namespace

DatasetPtr Mapped(const DatasetPtr& input, const CapturedFunction& function, MapOptions options) {
  const Dataset::Traits traits = function.AddedTo(Dataset::After(
      {input}, options.keeps_cardinality ? input->cardinality() : kUnknownCardinality));
  if (options.parallel_calls == 0 && !traits.is_pure) {
    return DatasetOf<MapIterator>(traits, input, function, options.keeps_cardinality);
  }
  // A function that only computes gains nothing from more calls than there are cores.
  constexpr int64_t kMaxWaitingCalls = 1024;
  const int64_t enough = AvailableCores() + 1;
  int64_t jobs = options.parallel_calls > 0 ? options.parallel_calls : enough;
  if (traits.is_pure) jobs = enough;
  jobs = std::min(jobs, function.effects() == OpEffects::kChangesState ? kMaxWaitingCalls : enough);
  return DatasetOf<ParallelMapIterator>(traits, input, function, options.keeps_cardinality, jobs);
}

}  // namespace shoal::data
