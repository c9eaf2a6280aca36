#include "data/sources/generator.h"

namespace shoal::data {
namespace {

class GeneratorIterator final : public Iterator {
 public:
  GeneratorIterator(IteratorContext& context, CapturedFunction begin, CapturedFunction next,
                    CapturedFunction finish)
      : context_(context),
        begin_(std::move(begin)),
        next_(std::move(next)),
        finish_(std::move(finish)) {}

  ~GeneratorIterator() override {
    if (phase_ != Phase::kGiving) return;
    try {
      // The function must outlive its call, and the iterator's own calls have been cancelled.
      finish_.Call(state_, std::make_shared<Cancellation>(),
                   [function = finish_](const Result<Element>& /*ignored*/) {});
    } catch (const std::exception&) {
      // Nobody is left to tell.
    }
  }

  Result<Poll> Next(int64_t /*most*/, Run& out) override {
    while (phase_ != Phase::kOver) {
      const CapturedFunction& function =
          phase_ == Phase::kBeginning ? begin_ : (phase_ == Phase::kGiving ? next_ : finish_);
      auto results = function.Await(call_, context_, [&] { return state_; });
      if (!results) return Poll::kPending;
      if (phase_ == Phase::kGiving && results->status().code() == Code::kOutOfRange) {
        phase_ = Phase::kFinishing;
        continue;
      }
      const Phase phase = phase_;
      if (phase != Phase::kGiving) phase_ = Phase::kOver;
      SHOAL_ASSIGN_OR_RETURN(Element element, *std::move(results));
      if (phase == Phase::kGiving) {
        out = Run(std::move(element));
        return Poll::kReady;
      }
      if (phase == Phase::kBeginning) {
        state_ = std::move(element);
        phase_ = Phase::kGiving;
      }
    }
    return Poll::kEnd;
  }

 private:
  enum class Phase : uint8_t { kBeginning, kGiving, kFinishing, kOver };

  IteratorContext& context_;
  const CapturedFunction begin_;
  const CapturedFunction next_;
  const CapturedFunction finish_;
  Phase phase_ = Phase::kBeginning;
  Element state_;
  Awaited<Element> call_;
};

}  // namespace

DatasetPtr Generated(CapturedFunction begin, CapturedFunction next, CapturedFunction finish) {
  const Dataset::Traits traits = begin.AddedTo(next.AddedTo(finish.AddedTo({})));
  return DatasetOf<GeneratorIterator>(traits, std::move(begin), std::move(next), std::move(finish));
}

}  // namespace shoal::data
