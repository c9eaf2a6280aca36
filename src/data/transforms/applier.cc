#include "data/transforms/applier.h"

namespace shoal::data {

Result<Poll> Applier::Next(int64_t most, Run& given, Run& results) {
  has_function_failed_ = false;
  if (function_.effects() == OpEffects::kChangesState) most = 1;
  if (waiting_.empty()) {
    Run arrived;
    if (Result<Poll> poll = input_.Next(most, arrived); !IsReady(poll)) return poll;
    if (auto columns = arrived.size() > 1 ? function_.CallOnAll(arrived) : std::nullopt) {
      results = arrived.With(*std::move(columns));
      given = std::move(arrived);
      return Poll::kReady;
    }
    waiting_ = std::move(arrived);
  }
  return CallOneByOne(std::min(most, waiting_.size()), given, results);
}

Result<Poll> Applier::CallOneByOne(int64_t most, Run& given, Run& results) {
  given = waiting_;
  Collection made;
  while (failure_.ok() && !made.IsEnoughFor(most)) {
    try {
      auto result = function_.Await(call_, context_, [&] { return waiting_.At(0); });
      if (!result) break;
      failure_ = result->status();
      if (!failure_.ok()) break;
      made.Add(waiting_.Slice(0, 1).With(**std::move(result)));
      waiting_.TakeFront(1);
    } catch (const std::exception&) {
      failure_ = CurrentExceptionStatus();
    }
    if (context_.ShouldYield()) break;
  }
  if (made.size() != 0) {
    given = given.TakeFront(made.size());
    results = made.Take();
    return Poll::kReady;
  }
  if (failure_.ok()) return Poll::kPending;
  has_function_failed_ = true;
  return waiting_.TakeFront(1).Locate(std::exchange(failure_, OkStatus()), 0);
}

}  // namespace shoal::data
