#include "link/shm/shared_memory_channel.h"

#include <sys/socket.h>

#include "base/memory_limit.h"
#include "link/causes.h"
#include "link/receive_thread.h"
#include "link/shm/ring.h"
#include "link/shm/segments.h"

namespace shoal {
namespace {

// What the two processes share for as long as the link lives.
struct Layout {
  struct Direction {
    alignas(128) LoanCounts loans;
    Ring ring;
  };
  Direction to_caller;
  Direction to_listener;
};

Layout& LayoutOf(const SharedMemory& memory) { return *reinterpret_cast<Layout*>(memory.data()); }

class SharedMemoryChannel final : public Channel {
 public:
  SharedMemoryChannel(SideSocket socket, const std::shared_ptr<SharedMemory>& memory,
                      Layout::Direction& in, Layout::Direction& out)
      : socket_(std::move(socket)),
        memory_(memory),
        reader_(in.ring, RingEnd::Role::kReader),
        writer_(out.ring, RingEnd::Role::kWriter),
        lender_({memory, &out.loans}, socket_),
        incoming_(Incoming{Borrower({memory, &in.loans})}) {
    charge_.AddUnchecked(sizeof(Layout));
  }

  LinkKind kind() const override { return LinkKind::kSharedMemory; }
  int descriptor() const override { return socket_.descriptor(); }

  Result<size_t> Read(std::span<const iovec> into) override {
    // Looked at first, so that all that the peer wrote before it went is seen.
    const bool ended = ended_;
    Result<size_t> got = reader_.Move(into, [this] { RingDoorbell(); });
    if (ended && got.ok() && *got == 0) return incoming_.Lock()->end;
    return got;
  }

  Result<size_t> Write(std::span<const iovec> from) override {
    return writer_.Move(from, [this] { RingDoorbell(); });
  }

  bool HasInput() const override { return reader_.CanMove() || ended_; }

  bool WakeOn(bool input, bool room) override {
    const bool missed_input = reader_.SetAsleep(input) || (input && ended_);
    return writer_.SetAsleep(room) || missed_input;
  }

  void OnWake() override { ReadNotes(*incoming_.Lock()); }

  void EndOutput() override { shutdown(descriptor(), SHUT_WR); }

  void Disconnect() override {
    shutdown(descriptor(), SHUT_RDWR);
    lender_.Close();
    auto incoming = incoming_.Lock();
    End(*incoming, ClosedHere());
    incoming->borrower.Close();
  }

  std::vector<LoanPlace> Lend(std::span<const Tensor> tensors) override {
    return lender_.Lend(tensors);
  }

  Result<Loan> Borrow(uint64_t ticket) override {
    auto incoming = incoming_.Lock();
    if (!incoming->borrower.Knows(ticket)) {
      // The offer was sent before the frame, so it is waiting.
      ReadNotes(*incoming);
      // That may have swallowed a doorbell that was meant for the receive thread.
      ReceiveThread::Get().Attend(descriptor());
      if (ended_ && !incoming->borrower.Knows(ticket)) return incoming->end;
    }
    return incoming->borrower.Borrow(ticket);
  }

  void Trim() override { lender_.DropIdle(); }

 private:
  struct Incoming {
    Borrower borrower;
    // Why no more notes will come.
    Status end;
  };

  // If the socket is too full for this note, the others will wake the peer.
  void RingDoorbell() const { socket_.Send({Note::Kind::kDoorbell}); }

  void ReadNotes(Incoming& incoming) {
    // More than a socket holds, yet a peer that never stops cannot keep the thread.
    constexpr int kNotesPerTurn = 4096;
    for (int i = 0; i < kNotesPerTurn && !ended_; ++i) {
      const Result<std::optional<SideSocket::Received>> received = socket_.Receive();
      if (!received.ok()) return End(incoming, received.status());
      if (!received->has_value()) return;
      const auto& [note, file] = **received;
      if (note.kind == Note::Kind::kWithdraw) incoming.borrower.Withdraw(note.ticket);
      if (note.kind == Note::Kind::kOffer) {
        const Status taken = incoming.borrower.TakeOffer(note.ticket, file);
        if (!taken.ok()) return End(incoming, taken);
      }
    }
  }

  void End(Incoming& incoming, const Status& cause) {
    if (ended_) return;
    incoming.end = cause;
    ended_ = true;
    // A socket that has ended is always readable, and the ring may take a while to drain.
    ReceiveThread::Get().Mute(descriptor());
  }

  const SideSocket socket_;
  const std::shared_ptr<SharedMemory> memory_;
  MemoryCharge charge_;
  RingEnd reader_;
  RingEnd writer_;
  Lender lender_;
  Guarded<Incoming> incoming_;
  std::atomic<bool> ended_ = false;
};

}  // namespace

std::unique_ptr<Channel> OfferSharedMemory(uint64_t meeting_point) {
  std::optional<SideSocket> socket = SideSocket::Connect(meeting_point);
  if (!socket) return nullptr;
  const auto [memory, file] = SharedMemory::Create(sizeof(Layout), SharedMemory::PeerMay::kWrite);
  if (memory == nullptr || !socket->Send({Note::Kind::kRings}, file)) return nullptr;
  Layout& layout = LayoutOf(*memory);
  return std::make_unique<SharedMemoryChannel>(*std::move(socket), memory, layout.to_listener,
                                               layout.to_caller);
}

std::unique_ptr<Channel> TakeSharedMemory(const Descriptor& meeting_point) {
  std::optional<SideSocket> socket = SideSocket::Accept(meeting_point);
  if (!socket) return nullptr;
  const Result<std::optional<SideSocket::Received>> received = socket->Receive();
  if (!received.ok() || !received->has_value()) return nullptr;
  const auto& [note, file] = **received;
  if (note.kind != Note::Kind::kRings) return nullptr;
  const std::shared_ptr<SharedMemory> memory =
      SharedMemory::Map(file, SharedMemory::PeerMay::kWrite);
  if (memory == nullptr || memory->size() != sizeof(Layout)) return nullptr;
  Layout& layout = LayoutOf(*memory);
  return std::make_unique<SharedMemoryChannel>(*std::move(socket), memory, layout.to_caller,
                                               layout.to_listener);
}

}  // namespace shoal
