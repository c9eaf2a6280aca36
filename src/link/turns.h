#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "link/seat_count.h"

namespace shoal {

// Decides which peers on this host are served when more of them keep asking than it has cores for.
//
// A change of process costs more than a small step, and leaves a larger one with cold caches. So a
// peer that offers to wait needs a seat, and keeps it for a turn while the rest of its kind sleep
// in a queue. Other peers are served at once. Not thread-safe.
class Turns {
 public:
  class Peer {
   public:
    virtual ~Peer() = default;
    // If not, it is served at once.
    virtual bool CanWait() const = 0;
    // Its requests are to be left unread, or read again.
    virtual void SetWaiting(bool is_waiting) = 0;
    bool is_waiting() const { return place_ == Place::kQueue; }

   private:
    friend class Turns;
    enum class Place { kNone, kSeat, kQueue };

    Place place_ = Place::kNone;
    int64_t last_served_ = 0;
    int64_t seated_at_ = 0;
  };

  // Enough to wake a process whose caches are cold. A seat that is idle for longer is passed on.
  static constexpr int64_t kIdleSeatNanos = 1'000'000;
  // Turns get shorter as the queue grows, so that a round of it takes no longer.
  static constexpr int64_t kLongestTurnNanos = 8'000'000;
  static constexpr int64_t kRoundNanos = 200'000'000;
  // A waiting peer that can wait no longer is let go within this.
  static constexpr int64_t kReviewNanos = 500'000;

  explicit Turns(size_t fewest_seats) : seats_(fewest_seats) {}

  // If not, nothing need be noted.
  bool AreScarceFor(size_t peers) const { return peers > seats_.fewest() || has_queue(); }
  bool has_queue() const { return !queue_.empty(); }
  size_t num_waiting() const { return queue_.size(); }
  // The calls below change it.
  const std::vector<Peer*>& seated() const { return seated_; }

  // `peer` is not waiting.
  void NoteServed(Peer& peer, int64_t now);
  // Call it often while seats are scarce. No seated peer had a request unread at `now`.
  void NoteSurvey(int64_t now);
  // A peer that has been noted must be forgotten before it is destroyed.
  void Forget(Peer& peer, int64_t now);

 private:
  bool NeedsSeat(const Peer& peer, int64_t now) const;
  int64_t TurnNanos() const;
  void ReviewQueue(int64_t now);
  void FreeIdleSeats(int64_t now);
  void NoteStall(int64_t now);
  void Seat(Peer& peer, int64_t now);
  void Enqueue(Peer& peer);
  void FillSeats(int64_t now);

  SeatCount seats_;
  std::vector<Peer*> seated_;
  std::deque<Peer*> queue_;
  // Of any peer.
  int64_t last_served_ = 0;
  int64_t next_review_ = 0;
  // Nobody is made to wait until then. The next stall sets it this far ahead.
  int64_t suspended_until_ = 0;
  int64_t suspension_ = 0;
};

}  // namespace shoal
