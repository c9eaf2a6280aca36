#include "data/gatherer.h"

namespace shoal::data {

Result<Poll> Gatherer::Next(int64_t most, Run& out) {
  if (!failure_.ok()) return std::exchange(failure_, OkStatus());
  Result<Poll> poll = input_->Next(most, out);
  if (!IsReady(poll) || out.size() == most) return poll;
  Collection ready;
  do {
    ready.Add(std::move(out));
    if (ready.IsEnoughFor(most) || context_.ShouldYield()) break;
    poll = NextCaught(*input_, most - ready.size(), out);
  } while (IsReady(poll));
  failure_ = poll.status();
  out = ready.Take();
  return Poll::kReady;
}

Result<Poll> NextCaught(Iterator& input, int64_t most, Run& out) try {
  return input.Next(most, out);
} catch (const std::exception&) {
  return CurrentExceptionStatus();
}

}  // namespace shoal::data
