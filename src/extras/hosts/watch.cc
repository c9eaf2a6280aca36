#include "extras/hosts/watch.h"

namespace shoal::hosts::detail {

Watch::Watch(Mail& mail, const std::vector<Host>& hosts, int own_rank, const std::set<int>& watched,
             bool all_came_up)
    : mail_(mail), own_rank_(own_rank) {
  for (const int rank : watched) {
    threads_.emplace_back(
        [this, rank, host = hosts[rank], all_came_up] { Follow(rank, host, all_came_up); });
  }
}

Watch::~Watch() {
  *is_over_.Lock() = true;
  ended_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

bool Watch::Rest() {
  constexpr std::chrono::milliseconds kPeriod(200);
  auto is_over = is_over_.Lock();
  return !ended_.wait_for(is_over.lock(), kPeriod, [&] { return *is_over; });
}

void Watch::Follow(int rank, const Host& host, bool came_up) try {
  do {
    RunOptions options = {.interrupted = [this] { return *is_over_.Lock(); }};
    if (came_up && !mail_.HasReached(rank)) options.timeout = kFirstAnswerLimit;
    try {
      mail_.RoundOf(rank, options);
    } catch (const Error& error) {
      // A task that is stopping may cancel the step; the next one finds it gone.
      if (error.code() == Code::kCancelled) continue;
      return mail_.Send(
          {own_rank_},
          {.kind = Message::Kind::kLoss, .sender = host, .text = error.status().message()});
    }
  } while (Rest());
} catch (const Error&) {
  // This host has stopped, which ends the wait too.
}

}  // namespace shoal::hosts::detail
