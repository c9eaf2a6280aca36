#include <algorithm>

#include "base/errors.h"
#include "extras/hosts/meeting.h"
#include "extras/hosts/watch.h"

namespace shoal::hosts::detail {
namespace {

constexpr int64_t kReportStep = 0;
constexpr int64_t kReleaseStep = 1;
// The rank that calls the roll.
constexpr int kCaller = 0;

}  // namespace

Round::Round(Meeting& meeting, const std::string& call, const Deadline& deadline,
             const InterruptCheck& interrupted)
    : meeting_(meeting),
      call_(call),
      deadline_(deadline),
      interrupted_(interrupted),
      suspects_(others()) {}

std::vector<int> Round::others() const {
  std::vector<int> ranks;
  for (int rank = 0; rank < meeting_.size(); ++rank) {
    if (rank != meeting_.rank()) ranks.push_back(rank);
  }
  return ranks;
}

RunOptions Round::Options() {
  return {.timeout = deadline_.remaining(), .interrupted = [this] {
            was_interrupted_ = was_interrupted_ || (interrupted_ && interrupted_());
            return was_interrupted_;
          }};
}

void Round::Join(int waiter) {
  if (waiter == meeting_.rank()) return CollectReports();
  meeting_.FileWaitingMessages();
  CheckForAlarm();
  // Send would not notice that the waiter is gone, and nothing is received from it.
  suspects_ = {waiter};
  awaited_ = {waiter};
  meeting_.mail_.RoundOf(waiter, Options());
  Send({waiter}, kReportStep, Tensor::Scalar(meeting_.digest_));
}

void Round::CallTheRoll() {
  if (meeting_.rank() == kCaller) {
    CollectReports();
  } else {
    Send({kCaller}, kReportStep, Tensor::Scalar(meeting_.digest_));
    Receive({kCaller}, kReleaseStep);
  }
  all_have_arrived_ = meeting_.all_came_up_ = true;
  if (meeting_.rank() == kCaller) Send(others(), kReleaseStep);
}

void Round::CollectReports() {
  const Host& self = meeting_.site().self();
  for (const Message& report : Receive(others(), kReportStep)) {
    if (report.text != call_) {
      throw Error(InvalidArgument(report.sender, " called ", report.text, ", but ", self,
                                  " called ", call_));
    }
    if (report.value.scalar<uint64_t>() != meeting_.digest_)
      throw Error(InvalidArgument(report.sender, " and ", self, " list different hosts in it"));
  }
  meeting_.all_came_up_ = true;
  // A host that has reported may have given up since.
  meeting_.FileWaitingMessages();
  CheckForAlarm();
}

void Round::Reach(int rank) {
  awaited_ = {rank};
  if (MakeFirstContact(rank)) return;
  const std::string why = StrCat("cannot reach ", meeting_.hosts()[rank]);
  meeting_.losses_.try_emplace(rank, why);
  throw Error(Unavailable(why));
}

void Round::Send(const std::vector<int>& ranks, int64_t step, const Tensor& value) {
  step_ = step;
  awaited_ = {ranks.begin(), ranks.end()};
  std::vector<int> reachable = ranks;
  std::erase_if(reachable, [&](int rank) { return !MakeFirstContact(rank); });
  if (reachable.empty()) return;
  Deliver(reachable, {.sender = meeting_.site().self(),
                      .round = meeting_.round_,
                      .step = step,
                      .text = step == kReportStep ? call_ : "",
                      .value = value});
}

bool Round::MakeFirstContact(int rank) {
  if (!meeting_.all_came_up_ || meeting_.mail_.HasReached(rank)) return true;
  RunOptions options = Options();
  if (options.timeout.count() != 0 && options.timeout <= kFirstAnswerLimit) return true;
  options.timeout = kFirstAnswerLimit;
  try {
    meeting_.mail_.RoundOf(rank, options);
    return true;
  } catch (const Error& error) {
    if (error.code() != Code::kDeadlineExceeded && !IsLoss(error.code())) throw;
    return false;
  }
}

void Round::Deliver(const std::vector<int>& ranks, const Message& message) {
  if (TryToDeliver(ranks, message) || ranks.size() == 1) return;
  // The loss of one host has cancelled the deliveries to the others.
  for (const int rank : ranks) TryToDeliver({rank}, message);
}

bool Round::TryToDeliver(const std::vector<int>& ranks, const Message& message) {
  try {
    meeting_.mail_.Send(ranks, message, Options());
    return true;
  } catch (const Error& error) {
    meeting_.site().CheckServing();
    // A task that stops cancels what waits for its queues.
    const bool has_stopped = error.code() == Code::kCancelled && !was_interrupted_;
    if (!IsLoss(error.code()) && !has_stopped) throw;
    return false;
  }
}

std::vector<Message> Round::Receive(const std::vector<int>& ranks, int64_t step) {
  step_ = step;
  awaited_ = {ranks.begin(), ranks.end()};
  std::erase_if(awaited_, [&](int rank) { return HasPartFrom(rank); });
  std::optional<Watch> watch;
  const auto slow_from = std::chrono::steady_clock::now() + std::chrono::milliseconds(50);
  while (!awaited_.empty()) {
    CheckForAlarm();
    for (const auto& [rank, why] : meeting_.losses_) {
      if (awaited_.contains(rank)) throw Error(Unavailable(why));
    }
    RunOptions options = Options();
    // A short wait, which most are, starts no threads.
    options.interrupted = [&, interrupted = std::move(options.interrupted)] {
      if (!watch && std::chrono::steady_clock::now() >= slow_from) {
        watch.emplace(meeting_.mail_, meeting_.hosts(), meeting_.rank(), awaited_,
                      meeting_.all_came_up_);
      }
      return interrupted();
    };
    Message message = meeting_.mail_.Take(options);
    const Host sender = message.sender;
    meeting_.File(std::move(message));
    if (const int rank = meeting_.RankOf(sender); HasPartFrom(rank)) awaited_.erase(rank);
  }
  std::vector<Message> messages;
  messages.reserve(ranks.size());
  for (const int rank : ranks) {
    messages.push_back(std::move(meeting_.parts_.extract({meeting_.round_, step, rank}).mapped()));
  }
  return messages;
}

bool Round::HasPartFrom(int rank) const {
  return meeting_.parts_.contains({meeting_.round_, step_, rank});
}

// An alarm of a later round comes from a host that has finished this one.
bool Round::HasAlarm() const {
  return meeting_.alarm_ && meeting_.alarm_->round <= meeting_.round_;
}

void Round::CheckForAlarm() const {
  if (HasAlarm()) throw Error(BreakageOfAlarm().cause);
}

}  // namespace shoal::hosts::detail
