#include "link/turns.h"

#include <algorithm>
#include <utility>

namespace shoal {
namespace {

constexpr int64_t kShortestSuspensionNanos = 4'000'000;
constexpr int64_t kLongestSuspensionNanos = 1'000'000'000;

}  // namespace

void Turns::NoteServed(Peer& peer, int64_t now) {
  peer.last_served_ = last_served_ = now;
  if (peer.place_ == Peer::Place::kSeat) {
    const bool is_seat_wanted = has_queue() || seated_.size() > seats_.get();
    if (!is_seat_wanted || now - peer.seated_at_ < TurnNanos()) return;
    suspension_ = 0;
    Forget(peer, now);
  }
  if (NeedsSeat(peer, now)) seated_.size() < seats_.get() ? Seat(peer, now) : Enqueue(peer);
}

void Turns::NoteSurvey(int64_t now) {
  seats_.NoteLook(now, last_served_, seated_.size());
  if (now >= next_review_) ReviewQueue(now);
  FreeIdleSeats(now);
  FillSeats(now);
}

void Turns::ReviewQueue(int64_t now) {
  next_review_ = now + kReviewNanos;
  for (size_t i = queue_.size(); i-- > 0;) {
    if (!queue_[i]->CanWait()) Forget(*queue_[i], now);
  }
}

void Turns::FreeIdleSeats(int64_t now) {
  const bool all_are_idle = now - last_served_ > kIdleSeatNanos;
  const int64_t limit = all_are_idle ? kIdleSeatNanos : seats_.Stretch(kIdleSeatNanos);
  const auto is_idle = [&](const Peer* peer) { return now - peer->last_served_ > limit; };
  for (auto idle = std::ranges::find_if(seated_, is_idle); idle != seated_.end();
       idle = std::ranges::find_if(seated_, is_idle)) {
    if (has_queue() && all_are_idle) NoteStall(now);
    Forget(**idle, now);
  }
}

void Turns::Forget(Peer& peer, int64_t now) {
  const Peer::Place place = std::exchange(peer.place_, Peer::Place::kNone);
  if (place == Peer::Place::kSeat) {
    std::erase(seated_, &peer);
    FillSeats(now);
  } else if (place == Peer::Place::kQueue) {
    std::erase(queue_, &peer);
    peer.SetWaiting(false);
  }
}

bool Turns::NeedsSeat(const Peer& peer, int64_t now) const {
  return now >= suspended_until_ && peer.CanWait();
}

int64_t Turns::TurnNanos() const {
  const size_t turns_per_round = 1 + queue_.size() / seats_.get();
  return std::min(kRoundNanos / static_cast<int64_t>(turns_per_round),
                  seats_.Stretch(kLongestTurnNanos));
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

void Turns::FillSeats(int64_t now) {
  while (has_queue() && seated_.size() < seats_.get()) {
    Peer& next = *queue_.front();
    queue_.pop_front();
    Seat(next, now);
    next.SetWaiting(false);
  }
}

}  // namespace shoal
