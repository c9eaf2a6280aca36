#include "data/transforms/fold.h"

namespace shoal::data {
namespace {

class ScanIterator final : public Iterator {
 public:
  ScanIterator(IteratorContext& context, const DatasetPtr& input, Element state,
               CapturedFunction function, bool keeps_cardinality)
      : context_(context),
        input_(input->Open(context)),
        state_(std::move(state)),
        function_(std::move(function)),
        keeps_cardinality_(keeps_cardinality) {}

  const Element& state() const { return state_; }

  Result<Poll> Next(int64_t /*most*/, Run& out) override {
    if (input_ == nullptr) return Poll::kEnd;
    Run given;
    if (!call_.is_started()) {
      if (Result<Poll> poll = input_->Next(1, given); !IsReady(poll)) return poll;
    }
    auto results = function_.Await(call_, context_, [&] {
      Element arguments = state_;
      std::ranges::move(given.At(0), std::back_inserter(arguments));
      return arguments;
    });
    if (!results) return Poll::kPending;
    if (results->status().code() == Code::kOutOfRange && !keeps_cardinality_) {
      input_.reset();
      return Poll::kEnd;
    }
    SHOAL_ASSIGN_OR_RETURN(Element element, *std::move(results));
    if (element.size() < state_.size()) {
      return InvalidArgument("the function gives ", element.size(), " results for a state of ",
                             state_.size());
    }
    const auto rest = element.begin() + std::ssize(state_);
    std::move(element.begin(), rest, state_.begin());
    element.erase(element.begin(), rest);
    out = Run(std::move(element));
    return Poll::kReady;
  }

 private:
  IteratorContext& context_;
  // Null once the function has ended the dataset.
  std::unique_ptr<Iterator> input_;
  Element state_;
  const CapturedFunction function_;
  const bool keeps_cardinality_;
  Awaited<Element> call_;
};

class ReduceIterator final : public Iterator {
 public:
  ReduceIterator(IteratorContext& context, const DatasetPtr& input, Element state,
                 CapturedFunction function)
      : context_(context),
        scan_(std::in_place, context, input, std::move(state), std::move(function), true) {}

  Result<Poll> Next(int64_t /*most*/, Run& out) override {
    while (scan_) {
      Result<Poll> poll = scan_->Next(1, out);
      if (IsEnd(poll)) {
        out = Run(scan_->state());
        scan_.reset();
        return Poll::kReady;
      }
      if (!IsReady(poll)) return poll;
      if (context_.ShouldYield()) return Poll::kPending;
    }
    return Poll::kEnd;
  }

 private:
  IteratorContext& context_;
  std::optional<ScanIterator> scan_;
};

class SingleElementIterator final : public Iterator {
 public:
  SingleElementIterator(IteratorContext& context, const DatasetPtr& input)
      : input_(input->Open(context)) {}

  Result<Poll> Next(int64_t /*most*/, Run& out) override {
    while (input_ != nullptr) {
      Run run;
      Result<Poll> poll = input_->Next(1, run);
      if (!poll.ok() || IsPending(poll)) return poll;
      if (IsReady(poll) && only_.empty()) {
        only_ = std::move(run);
        continue;
      }
      input_.reset();
      if (IsReady(poll)) return InvalidArgument("Dataset had more than one element.");
      if (only_.empty()) return InvalidArgument("Dataset was empty.");
      out = std::move(only_);
      return Poll::kReady;
    }
    return Poll::kEnd;
  }

 private:
  std::unique_ptr<Iterator> input_;
  Run only_;
};

}  // namespace

DatasetPtr Scanned(const DatasetPtr& input, Element state, const CapturedFunction& function,
                   bool keeps_cardinality) {
  const int64_t count = keeps_cardinality ? input->cardinality() : kUnknownCardinality;
  return DatasetOf<ScanIterator>(function.AddedTo(Dataset::After({input}, count)), input,
                                 std::move(state), function, keeps_cardinality);
}

DatasetPtr Reduced(const DatasetPtr& input, Element state, const CapturedFunction& function) {
  return DatasetOf<ReduceIterator>(function.AddedTo(Dataset::After({input}, 1)), input,
                                   std::move(state), function);
}

DatasetPtr SingleElementOf(const DatasetPtr& input) {
  return DatasetOf<SingleElementIterator>(Dataset::After({input}, 1), input);
}

}  // namespace shoal::data
