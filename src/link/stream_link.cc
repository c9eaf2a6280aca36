#include "link/stream_link.h"

#include <algorithm>
#include <atomic>

#include "base/guarded.h"
#include "base/per_process.h"
#include "link/causes.h"
#include "link/inbox.h"
#include "link/outbox.h"
#include "link/receive_thread.h"
#include "net/settings.h"
#include "net/timer.h"

namespace shoal {
namespace {

using std::chrono::milliseconds;

constexpr size_t kMaxFlushBytes = size_t{16} << 20;
constexpr int kTicksPerTimeout = 20;
constexpr milliseconds kLongestTick{3000};

// Two roles move between threads. The write role is taken by a sender that finds it free, and by
// whoever polls while records are left over. The read role is taken by whoever polls: a caller, or
// the receive thread when nobody else does. No lock is held while either does its work.
class StreamLink final : public WatchedLink, public std::enable_shared_from_this<StreamLink> {
 public:
  StreamLink(std::unique_ptr<Channel> channel, const Greeting& greeting, milliseconds timeout)
      : channel_(std::move(channel)),
        kind_(channel_->kind()),
        peer_(greeting.identity),
        timeout_(timeout),
        tick_(std::min(std::min(timeout, greeting.peer_timeout) / kTicksPerTimeout, kLongestTick)),
        inbox_(*channel_) {}

  void Start(std::shared_ptr<LinkReceiver> receiver) override {
    Status cause = InheritedByFork();
    if (!inherited()) {
      auto state = state_.Lock();
      if (!state->watched) {
        receiver_ = std::move(receiver);
        return Watch(state);
      }
      cause = state->failure;
    }
    receiver->OnClosed(cause);
  }

  Status Send(Frame frame) override {
    if (inherited()) return InheritedByFork();
    try {
      OutgoingFrame outgoing(std::exchange(frame, {}), *channel_);
      auto state = state_.Lock();
      if (!state->failure.ok()) return state->failure;
      state->outbox.Push(std::move(outgoing));
      Flush(state);
      return OkStatus();
    } catch (const std::bad_alloc&) {
      return ResourceExhausted("ran out of memory while sending a frame");
    }
  }

  void Close() override {
    if (inherited()) return;
    auto state = state_.Lock();
    if (phase_ != Phase::kOpen) return;
    Enter(state, Phase::kDraining, ClosedHere());
    if (!state->watched) Watch(state);
    Flush(state);
  }

  LinkKind kind() const override { return kind_; }
  const PeerIdentity& peer() const override { return peer_; }

  void BeginPolling() override {
    if (inherited()) return;
    auto state = state_.Lock();
    if (pollers_++ == 0) ChooseWakeUps(state);
  }

  bool Poll() override {
    if (inherited()) return false;
    bool moved = false;
    if (backlog_.load(std::memory_order_relaxed)) {
      auto state = state_.Lock();
      moved = Flush(state);
    }
    // On TCP, looking costs as much as reading.
    if (kind_ == LinkKind::kSharedMemory && phase_ == Phase::kOpen && !channel_->HasInput()) {
      return moved;
    }
    if (reading_.exchange(true, std::memory_order_acquire)) return moved;
    if (phase_ == Phase::kOpen) moved |= Read();
    if (phase_ == Phase::kOpen) {
      reading_.store(false, std::memory_order_release);
    } else {
      WindDown();
    }
    return moved;
  }

  void EndPolling() override {
    if (inherited()) return;
    auto state = state_.Lock();
    if (--pollers_ == 0) ChooseWakeUps(state);
  }

  void OnWake() override { channel_->OnWake(); }
  int pollers() const override { return pollers_.load(std::memory_order_relaxed); }

 private:
  enum class Phase {
    kOpen,
    // Closed on this side. What was sent still goes out. Input is read and dropped until the peer
    // hangs up, because closing a socket with unread input would destroy its unsent output.
    kDraining,
    kBroken,
  };

  struct State {
    Outbox outbox;
    // The first cause, which Send and OnClosed report.
    Status failure;
    bool watched = false;
    bool writing = false;
    bool wrote_since_tick = false;
    // The phase has changed, and the holder of the read role has yet to act on it.
    bool wind_down_due = false;
  };
  using Locked = Guarded<State>::Access;

  bool inherited() const { return generation_ != ForkGeneration(); }

  void Watch(Locked& state) {
    state->watched = true;
    reading_.store(false, std::memory_order_release);
    const Status watching = thread_.Watch(channel_->descriptor(), shared_from_this());
    if (!watching.ok()) return Enter(state, Phase::kBroken, watching);
    ChooseWakeUps(state);
    ScheduleTick();
  }

  void Enter(Locked& state, Phase phase, const Status& cause) {
    if (state->failure.ok()) state->failure = cause;
    phase_ = std::max(phase_.load(), phase);
    state->wind_down_due = true;
    ChooseWakeUps(state);
  }

  void Break(const Status& cause) {
    auto state = state_.Lock();
    Enter(state, Phase::kBroken, cause);
  }

  // While anyone polls, nothing need wake the receive thread.
  void ChooseWakeUps(Locked& state) {
    if (!state->watched) return;
    const bool unattended = pollers_ == 0;
    const bool missed = phase_ != Phase::kBroken &&
                        channel_->WakeOn(/*input=*/unattended, /*room=*/unattended && backlog_);
    if (missed || (unattended && state->wind_down_due)) thread_.Attend(channel_->descriptor());
  }

  // Writes what the channel takes now, unless another thread is doing so. True if it took any.
  bool Flush(Locked& state) {
    if (std::exchange(state->writing, true)) return false;
    size_t total = 0;
    bool writable = true;
    while (phase_ != Phase::kBroken && total < kMaxFlushBytes) {
      if (batch_.empty()) state->outbox.Fill(batch_);
      if (batch_.empty()) break;
      state.lock().unlock();
      const Result<size_t> written = batch_.WriteTo(*channel_);
      state.lock().lock();
      writable = written.ok();
      // The link stays open for the frames that the peer sent first; reading will find the end.
      if (!writable && state->failure.ok()) state->failure = written.status();
      if (writable) total += *written;
      if (!writable || !batch_.empty()) break;
    }
    if (!writable || phase_ == Phase::kBroken) DropOutput(state);
    state->writing = false;
    state->wrote_since_tick |= total > 0;

    const bool backlog = !batch_.empty() || state->outbox.has_ready();
    if (backlog || backlog_) {
      backlog_ = backlog;
      ChooseWakeUps(state);
    }
    if (!backlog && state->outbox.empty() && phase_ == Phase::kDraining) channel_->EndOutput();
    return total > 0;
  }

  // Tensors go with no lock held: a borrowed one runs its owner's code.
  void DropOutput(Locked& state) {
    {
      const Outbox unsent = std::exchange(state->outbox, {});
      state.lock().unlock();
      batch_.Clear();
    }
    state.lock().lock();
  }

  bool Read() {
    const Result<Inbox::Arrival> arrival = inbox_.Receive([this](Frame&& frame) {
      if (phase_ == Phase::kOpen) receiver_->OnFrame(std::move(frame));
    });
    if (!arrival.ok()) {
      Break(arrival.status());
      return false;
    }
    if (arrival->any) heard_.store(true, std::memory_order_relaxed);
    if (arrival->asks_for_receipt || arrival->receipt) {
      auto state = state_.Lock();
      if (arrival->receipt) state->outbox.NoteReceipt();
      if (arrival->asks_for_receipt) {
        state->outbox.PushUrgent(OutgoingRecord::Signal(RecordKind::kReceipt));
      }
      Flush(state);
    }
    return arrival->data || arrival->receipt;
  }

  // Acts on a close, and gives the read role back unless the link is done with.
  void WindDown() {
    const std::shared_ptr<StreamLink> self = shared_from_this();
    if (phase_ == Phase::kDraining) Read();
    if (phase_ == Phase::kBroken) inbox_.Abandon();
    const std::shared_ptr<LinkReceiver> receiver = std::move(receiver_);
    Status cause;
    {
      auto state = state_.Lock();
      state->wind_down_due = false;
      cause = state->failure;
      if (phase_ == Phase::kBroken) {
        Flush(state);
        thread_.Forget(channel_->descriptor());
        channel_->Disconnect();
      } else {
        reading_.store(false, std::memory_order_release);
      }
    }
    if (receiver != nullptr) receiver->OnClosed(cause);
  }

  void ScheduleTick() {
    // On a common beat, so that a process with many links still wakes once.
    const auto now = std::chrono::steady_clock::now().time_since_epoch();
    RunAfter(tick_ - now % tick_, [weak = weak_from_this()] {
      if (const std::shared_ptr<StreamLink> self = weak.lock()) self->Tick();
    });
  }

  // Silence is counted in ticks, not read off the clock, and unread input is not silence: a process
  // that was paused or busy does not blame its peer.
  void Tick() {
    channel_->Trim();
    auto state = state_.Lock();
    if (phase_ == Phase::kBroken) return;
    const bool wrote = std::exchange(state->wrote_since_tick, false);
    // In this order, so that input which is being read meanwhile shows in one or the other.
    const bool has_input = channel_->HasInput();
    const bool heard = heard_.exchange(false) || has_input;
    const bool alive = phase_ == Phase::kDraining ? wrote : heard;
    silence_ = alive ? milliseconds(0) : silence_ + tick_;
    // The silence began up to a tick before it was first counted, and the limit is a promise.
    if (silence_ + 2 * tick_ >= timeout_) {
      return Enter(state, Phase::kBroken,
                   Unavailable("the peer was silent for nearly ", InSeconds(timeout_),
                               " (SHOAL_PEER_TIMEOUT sets the limit)"));
    }
    if (!wrote) {
      if (state->failure.ok() && !backlog_)
        state->outbox.PushUrgent(OutgoingRecord::Signal(RecordKind::kHeartbeat));
      Flush(state);
    }
    ScheduleTick();
  }

  const std::unique_ptr<Channel> channel_;
  const LinkKind kind_;
  const PeerIdentity peer_;
  const milliseconds timeout_;
  const milliseconds tick_;
  const uint32_t generation_ = ForkGeneration();
  ReceiveThread& thread_ = ReceiveThread::Get();

  Guarded<State> state_;
  // These change only under the lock.
  std::atomic<Phase> phase_ = Phase::kOpen;
  std::atomic<int> pollers_ = 0;
  std::atomic<bool> backlog_ = false;

  // The write role's.
  WriteBatch batch_;

  // The read role, which is not to be had before Start or after the end, and what belongs to it.
  std::atomic<bool> reading_ = true;
  Inbox inbox_;
  std::shared_ptr<LinkReceiver> receiver_;

  std::atomic<bool> heard_ = false;
  // The network thread's.
  milliseconds silence_{0};
};

}  // namespace

std::shared_ptr<Link> MakeStreamLink(std::unique_ptr<Channel> channel, const Greeting& greeting,
                                     milliseconds peer_timeout) {
  return std::make_shared<StreamLink>(std::move(channel), greeting, peer_timeout);
}

}  // namespace shoal
