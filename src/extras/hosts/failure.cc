// How a round that has failed finds out who is missing, and tells the other hosts.

#include <algorithm>
#include <future>

#include "base/errors.h"
#include "extras/hosts/meeting.h"

namespace shoal::hosts::detail {
namespace {

constexpr std::chrono::milliseconds kAnswerLimit(2000);
// Ctrl-C should not have to wait for hosts that are not there.
constexpr std::chrono::milliseconds kHastyAnswerLimit(400);

enum class Standing : uint8_t { kArrived, kLate, kSilent, kLost };

std::string_view ToString(Standing standing) {
  switch (standing) {
    case Standing::kArrived:
      return "is in the call, but sent nothing";
    case Standing::kLate:
      return "is up, but has not made the call";
    case Standing::kSilent:
      return "does not answer";
    default:
      return "is lost";
  }
}

Standing StandingOf(Mail& mail, int rank, int64_t round) try {
  return mail.RoundOf(rank, {.timeout = kAnswerLimit}) >= round ? Standing::kArrived
                                                                : Standing::kLate;
} catch (const Error& error) {
  return error.code() == Code::kDeadlineExceeded ? Standing::kSilent : Standing::kLost;
}

// Asks all at once, so that the silent ones cost one wait together.
std::map<int, Standing> TakeCensus(Mail& mail, const std::vector<int>& ranks, int64_t round) {
  std::map<int, std::future<Standing>> answers;
  for (const int rank : ranks)
    answers[rank] = std::async(std::launch::async, StandingOf, std::ref(mail), rank, round);
  std::map<int, Standing> census;
  for (auto& [rank, answer] : answers) census[rank] = answer.get();
  return census;
}

}  // namespace

Meeting::Breakage Round::Explain(const Status& failure) try {
  Meeting& meeting = meeting_;
  meeting.site().CheckServing();
  if (HasAlarm()) return BreakageOfAlarm();
  const std::string subject =
      StrCat(call_, " (call ", meeting.round_, " of the group '", meeting.name(), "')");
  const bool timed_out = failure.code() == Code::kDeadlineExceeded;
  if (!timed_out && !IsLoss(failure.code())) {
    const std::string cause =
        was_interrupted_ ? StrCat(meeting.site().self(), " was interrupted") : failure.message();
    Meeting::Breakage breakage = {Status(failure.code(), StrCat(subject, " failed: ", cause))};
    RaiseAlarm(breakage, others());
    return breakage;
  }

  std::erase_if(suspects_, [&](int rank) { return HasPartFrom(rank); });
  std::vector<int> to_ask = suspects_;
  std::erase_if(to_ask, [&](int rank) { return meeting.losses_.contains(rank); });
  std::map<int, Standing> census = TakeCensus(meeting.mail_, to_ask, meeting.round_);
  for (const int rank : suspects_) census.try_emplace(rank, Standing::kLost);
  // A host that gave up first, and has exited since, knew better.
  meeting.FileWaitingMessages();
  if (HasAlarm()) return BreakageOfAlarm();

  std::map<int, Standing> absent = census;
  std::erase_if(absent, [&](const auto& entry) {
    const auto [rank, standing] = entry;
    // Once all have arrived, a host may have done its part and left. An alarm is by now one of a
    // later round, which shows that they have.
    const bool may_be_done = (all_have_arrived_ || meeting.alarm_) && !awaited_.contains(rank);
    // One that left before it was ever reached seems silent. Only a timeout can be its fault.
    const bool may_have_left = standing >= (timed_out ? Standing::kLost : Standing::kSilent);
    return standing == Standing::kArrived || HasPartFrom(rank) || (may_have_left && may_be_done);
  });
  if (absent.empty()) {
    for (const int rank : awaited_) absent[rank] = Standing::kArrived;
  }

  Meeting::Breakage breakage;
  std::vector<std::string> reasons;
  std::vector<int> listeners = others();
  std::vector<Host> on_the_way;
  // A loss ends the call before the others' time is up, and may itself be what holds them back.
  const bool excuses_late = !timed_out && std::ranges::any_of(absent, [](const auto& entry) {
    return entry.second == Standing::kLost;
  });
  for (const auto& [rank, standing] : absent) {
    if (excuses_late && standing == Standing::kLate) {
      on_the_way.push_back(meeting.hosts()[rank]);
      continue;
    }
    breakage.missing.push_back(rank);
    reasons.push_back(StrCat(meeting.hosts()[rank], ' ', ToString(standing)));
    if (standing >= Standing::kSilent) std::erase(listeners, rank);
  }
  std::string message = StrCat(subject, ' ', timed_out ? deadline_.Describe() : "lost a host",
                               ". Did not arrive: ", StrJoin(reasons, "; "), '.');
  if (!on_the_way.empty()) message += StrCat(" Still on the way: ", StrJoin(on_the_way), '.');
  if (!timed_out) message += StrCat(" Cause: ", failure.message());
  breakage.cause = Status(timed_out ? failure.code() : Code::kUnavailable, std::move(message));
  RaiseAlarm(breakage, listeners);
  return breakage;
} catch (const Error& error) {
  return {error.status()};
}

Meeting::Breakage Round::BreakageOfAlarm() const {
  const Message& alarm = *meeting_.alarm_;
  Meeting::Breakage breakage = {
      Status(alarm.code == Code::kOk ? Code::kUnknown : alarm.code, alarm.text)};
  for (const int64_t rank : alarm.value.values<int64_t>()) {
    if (rank >= 0 && rank < meeting_.size()) breakage.missing.push_back(rank);
  }
  return breakage;
}

void Round::RaiseAlarm(const Meeting::Breakage& breakage, const std::vector<int>& ranks) {
  const Message alarm = {.kind = Message::Kind::kAlarm,
                         .sender = meeting_.site().self(),
                         .round = meeting_.round_,
                         .code = breakage.cause.code(),
                         .text = breakage.cause.message(),
                         .value = Tensor::Vector<int64_t>(breakage.missing)};
  const RunOptions options = {.timeout = was_interrupted_ ? kHastyAnswerLimit : kAnswerLimit};
  // Each future waits for its delivery when it goes. One that failed is left to find this host
  // lost.
  std::vector<std::future<void>> deliveries;
  deliveries.reserve(ranks.size());
  for (const int rank : ranks) {
    deliveries.push_back(
        std::async(std::launch::async, [&, rank] { meeting_.mail_.Send({rank}, alarm, options); }));
  }
}

}  // namespace shoal::hosts::detail
