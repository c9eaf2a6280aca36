#include "extras/hosts/meeting.h"

#include <algorithm>

#include "base/errors.h"

namespace shoal::hosts::detail {
namespace {

// FNV-1a, which unlike std::hash is the same on every machine.
uint64_t Digest(std::string_view text) {
  uint64_t digest = 14695981039346656037U;
  for (const unsigned char byte : text) digest = (digest ^ byte) * 1099511628211U;
  return digest;
}

}  // namespace

Meeting::Meeting(std::shared_ptr<Site> site, std::string name, std::vector<Host> hosts)
    : site_(std::move(site)),
      name_(std::move(name)),
      hosts_(std::move(hosts)),
      rank_(RankOf(site_->self())),
      digest_(Digest(StrJoin(hosts_))),
      mail_(site_, name_, hosts_, rank_) {}

std::optional<int> Meeting::Find(const Host& host) const {
  const auto found = std::lower_bound(hosts_.begin(), hosts_.end(), host);
  if (found == hosts_.end() || *found != host) return std::nullopt;
  return static_cast<int>(found - hosts_.begin());
}

int Meeting::RankOf(const Host& host) const {
  if (const std::optional<int> rank = Find(host)) return *rank;
  throw Error(InvalidArgument(host, " is not in the group '", name_, "'"));
}

std::vector<Host> Meeting::missing() const {
  const auto breakage = breakage_.Lock();
  std::vector<Host> missing;
  for (const int64_t rank : breakage->missing) missing.push_back(hosts_[rank]);
  return missing;
}

void Meeting::Hold(const std::string& call, const Deadline& deadline,
                   const InterruptCheck& interrupted, FunctionRef<void(Round&)> play) {
  const std::unique_lock turn(in_use_, std::try_to_lock);
  if (!turn) {
    throw Error(FailedPrecondition("another thread is in a call of the group '", name_,
                                   "'; give each thread a group of its own"));
  }
  Status(breakage_.Lock()->cause).ThrowIfError();
  site_->CheckServing();
  ++round_;
  // A message that was sent again, because its first delivery was in doubt, may have come twice.
  parts_.erase(parts_.begin(), parts_.lower_bound({round_, 0, 0}));
  Round round(*this, call, deadline, interrupted);
  try {
    mail_.PublishRound(round_);
    play(round);
  } catch (const Error& error) {
    const Breakage breakage = round.Explain(error.status());
    *breakage_.Lock() = breakage;
    throw Error(breakage.cause);
  }
}

void Meeting::File(Message message) {
  const std::optional<int> sender = Find(message.sender);
  if (!sender) {
    throw Error(
        InvalidArgument(message.sender, " takes itself for a member, unlike ", site_->self()));
  }
  switch (message.kind) {
    case Message::Kind::kPart:
      parts_.try_emplace({message.round, message.step, *sender}, std::move(message));
      break;
    case Message::Kind::kAlarm:
      if (!alarm_ || message.round < alarm_->round) alarm_ = std::move(message);
      break;
    case Message::Kind::kLoss:
      losses_.try_emplace(*sender, std::move(message.text));
      break;
  }
}

void Meeting::FileWaitingMessages() {
  while (mail_.HasMessages()) File(mail_.Take());
}

}  // namespace shoal::hosts::detail
