#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

namespace shoal {

// Decides which peers on this host are served when more of them keep asking than it has cores for.
//
// A change of process costs more than a small step. So a peer that sends a burst, one request right
// after another, needs a seat, and keeps it for a turn while the rest of its kind sleep in a queue.
// A peer that pauses between its requests is served at once. Not thread-safe.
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
    // In a row, up to kBurstRequests.
    int prompt_requests_ = 0;
    int frequent_requests_ = 0;
  };

  // A burst is this many requests, each prompt after the last.
  static constexpr int kBurstRequests = 8;
  static constexpr int64_t kPromptNanos = 50'000;
  // Beside others' bursts this is as prompt as a peer can be, since it has to wait for a core.
  static constexpr int64_t kFrequentNanos = 2'000'000;
  // Enough to wake a process whose caches are cold. A seat that is idle for longer is passed on.
  static constexpr int64_t kIdleSeatNanos = 1'000'000;
  // Turns get shorter as the queue grows, so that a round of it takes no longer.
  static constexpr int64_t kLongestTurnNanos = 4'000'000;
  static constexpr int64_t kRoundNanos = 90'000'000;

  explicit Turns(size_t seats) : seats_(seats) {}

  // If not, nothing need be noted.
  bool AreScarceFor(size_t peers) const { return peers > seats_ || has_queue(); }
  bool has_queue() const { return !queue_.empty(); }
  // The calls below change it.
  const std::vector<Peer*>& seated() const { return seated_; }

  // `peer` is not waiting.
  void NoteServed(Peer& peer, int64_t now);
  // Call it often while there is a queue. No seated peer had a request unread at `now`.
  void FreeIdleSeats(int64_t now);
  // A peer that has been noted must be forgotten before it is destroyed.
  void Forget(Peer& peer, int64_t now);

 private:
  bool NeedsSeat(const Peer& peer, int64_t now) const;
  int64_t TurnNanos() const;
  void NoteStall(int64_t now);
  void Seat(Peer& peer, int64_t now);
  void Enqueue(Peer& peer);
  // Passes the peer's seat on to the head of the queue.
  void Unseat(Peer& peer, int64_t now);

  const size_t seats_;
  std::vector<Peer*> seated_;
  std::deque<Peer*> queue_;
  // Of any peer.
  int64_t last_served_ = 0;
  int64_t last_burst_ = 0;
  // Nobody is made to wait until then. The next stall sets it this far ahead.
  int64_t suspended_until_ = 0;
  int64_t suspension_ = 0;
};

}  // namespace shoal
