#include "link/turns.h"

#include <algorithm>
#include <utility>

namespace shoal {
namespace {

constexpr int64_t kShortestSuspensionNanos = 4'000'000;
constexpr int64_t kLongestSuspensionNanos = 1'000'000'000;

void CountInRow(int& count, bool goes_on) {
  count = goes_on ? std::min(count + 1, Turns::kBurstRequests) : 0;
}

}  // namespace

void Turns::NoteServed(Peer& peer, int64_t now) {
  const int64_t gap = now - peer.last_served_;
  peer.last_served_ = last_served_ = now;
  const bool can_wait = peer.CanWait();
  CountInRow(peer.prompt_requests_, can_wait && gap < kPromptNanos);
  CountInRow(peer.frequent_requests_, can_wait && gap < kFrequentNanos);
  if (peer.prompt_requests_ == kBurstRequests) last_burst_ = now;

  if (peer.place_ == Peer::Place::kSeat) {
    if (!has_queue() || now - peer.seated_at_ < TurnNanos()) return;
    suspension_ = 0;
    if (NeedsSeat(peer, now)) {
      Enqueue(peer);
      Unseat(peer, now);
    } else {
      Forget(peer, now);
    }
  } else if (NeedsSeat(peer, now)) {
    seated_.size() < seats_ ? Seat(peer, now) : Enqueue(peer);
  }
}

void Turns::FreeIdleSeats(int64_t now) {
  const auto is_idle = [&](const Peer* peer) { return now - peer->last_served_ > kIdleSeatNanos; };
  for (auto idle = std::ranges::find_if(seated_, is_idle); idle != seated_.end();
       idle = std::ranges::find_if(seated_, is_idle)) {
    if (has_queue() && now - last_served_ > kIdleSeatNanos) NoteStall(now);
    Forget(**idle, now);
  }
}

void Turns::Forget(Peer& peer, int64_t now) {
  const Peer::Place place = std::exchange(peer.place_, Peer::Place::kNone);
  if (place == Peer::Place::kSeat) Unseat(peer, now);
  if (place == Peer::Place::kQueue) {
    std::erase(queue_, &peer);
    peer.SetWaiting(false);
  }
}

bool Turns::NeedsSeat(const Peer& peer, int64_t now) const {
  if (now < suspended_until_) return false;
  if (peer.prompt_requests_ == kBurstRequests) return true;
  return peer.frequent_requests_ == kBurstRequests && has_queue() &&
         now - last_burst_ < kRoundNanos;
}

int64_t Turns::TurnNanos() const {
  return std::min(static_cast<int64_t>(kRoundNanos * seats_ / queue_.size()), kLongestTurnNanos);
}

// Peers that work together, as in a loop or a barrier, all fall idle when one of them waits. A
// single stall may be a peer that has finished, but not two without a whole turn between them.
void Turns::NoteStall(int64_t now) {
  while (suspension_ != 0 && has_queue()) Forget(*queue_.front(), now);
  suspended_until_ = now + suspension_;
  suspension_ = std::clamp(4 * suspension_, kShortestSuspensionNanos, kLongestSuspensionNanos);
}

void Turns::Seat(Peer& peer, int64_t now) {
  seated_.push_back(&peer);
  peer.place_ = Peer::Place::kSeat;
  peer.seated_at_ = peer.last_served_ = now;
}

void Turns::Enqueue(Peer& peer) {
  queue_.push_back(&peer);
  peer.place_ = Peer::Place::kQueue;
  peer.SetWaiting(true);
}

void Turns::Unseat(Peer& peer, int64_t now) {
  std::erase(seated_, &peer);
  if (queue_.empty()) return;
  Peer& next = *queue_.front();
  queue_.pop_front();
  Seat(next, now);
  next.SetWaiting(false);
}

}  // namespace shoal
