#include "link/in_process_link.h"

#include <optional>
#include <vector>

#include "base/errors.h"
#include "base/guarded.h"
#include "base/per_process.h"
#include "link/causes.h"
#include "tensor/elements.h"
#include "tensor/resource_handle.h"
#include "tensor/storage.h"

namespace shoal {
namespace {

// The frames on their way to one end. Whoever finds nobody delivering them does so.
class Mailbox : public std::enable_shared_from_this<Mailbox> {
 public:
  void Start(std::shared_ptr<LinkReceiver> receiver, std::shared_ptr<Link> end) {
    receiver_ = std::move(receiver);
    end_ = std::move(end);
    Deliver(std::nullopt);
  }

  // False if the mailbox is sealed.
  bool Post(Frame&& frame) {
    {
      auto state = state_.Lock();
      if (!state->cause.ok()) return false;
      if (std::exchange(state->claimed, true)) {
        state->frames.push_back(std::move(frame));
        return true;
      }
    }
    Deliver(std::move(frame));
    return true;
  }

  // Takes no more frames. True if the caller must now Deliver.
  bool Seal(const Status& cause) {
    auto state = state_.Lock();
    if (!state->cause.ok()) return false;
    state->cause = cause;
    return !std::exchange(state->claimed, true);
  }

  Status cause() const { return state_.Lock()->cause; }

  // For the thread that claimed the mailbox. A receiver that sends delivers in turn, so a chain of
  // tasks would deepen the stack without bound; past a limit the outermost call takes over.
  void Deliver(std::optional<Frame> first) {
    constexpr int kMaxDepth = 8;
    struct Postponed {
      std::shared_ptr<Mailbox> mailbox;
      std::optional<Frame> first;
    };
    static thread_local int depth = 0;
    static thread_local std::vector<Postponed>* postponed = nullptr;

    if (depth == kMaxDepth) return postponed->push_back({shared_from_this(), std::move(first)});
    std::vector<Postponed> later;
    if (depth++ == 0) postponed = &later;
    shared_from_this()->Drain(std::move(first));
    while (!later.empty()) {
      for (Postponed& next : std::exchange(later, {})) next.mailbox->Drain(std::move(next.first));
    }
    if (--depth == 0) postponed = nullptr;
  }

 private:
  struct State {
    std::vector<Frame> frames;
    Status cause;
    // Start holds the first claim, and the claim that reports the close is never given back.
    bool claimed = true;
  };

  void Drain(std::optional<Frame> first) {
    if (first) receiver_->OnFrame(*std::move(first));
    while (true) {
      {
        auto state = state_.Lock();
        if (state->frames.empty()) {
          if (!state->cause.ok()) break;
          state->claimed = false;
          return;
        }
        std::swap(batch_, state->frames);
      }
      for (Frame& frame : batch_) receiver_->OnFrame(std::move(frame));
      batch_.clear();
    }
    const std::shared_ptr<Link> end = std::move(end_);
    std::exchange(receiver_, nullptr)->OnClosed(cause());
  }

  Guarded<State> state_;
  // These belong to the claim.
  std::shared_ptr<LinkReceiver> receiver_;
  std::shared_ptr<Link> end_;
  std::vector<Frame> batch_;
};

// Makes `tensor` what it would be after a journey between processes.
void Detach(Tensor& tensor) {
  if (tensor.dtype() == DType::kResource) {
    tensor = tensor.Copy();
    for (ResourceHandle& handle : tensor.mutable_values<ResourceHandle>()) handle.resolved.reset();
  } else if (!TensorStorage::IsLendable(tensor)) {
    tensor = tensor.Copy();
  }
}

class InProcessLink final : public Link, public std::enable_shared_from_this<InProcessLink> {
 public:
  InProcessLink(PeerIdentity peer, std::shared_ptr<Mailbox> ours, std::shared_ptr<Mailbox> theirs)
      : peer_(std::move(peer)), ours_(std::move(ours)), theirs_(std::move(theirs)) {}
  ~InProcessLink() override { Close(); }

  void Start(std::shared_ptr<LinkReceiver> receiver) override {
    ours_->Start(std::move(receiver), shared_from_this());
  }

  Status Send(Frame frame) override {
    if (generation_ != ForkGeneration()) return InheritedByFork();
    for (size_t i = 0; i < frame.tensors.size(); ++i) {
      try {
        Detach(frame.tensors[i]);
      } catch (const std::exception&) {
        frame.Drop(i, ContentBytes(frame.tensors[i]));
      }
    }
    if (theirs_->Post(std::move(frame))) return OkStatus();
    // A close seals the closer's own mailbox first, so ours has no cause yet only if the peer
    // closed.
    const Status cause = ours_->cause();
    return cause.ok() ? ClosedByPeer() : cause;
  }

  void Close() override {
    if (generation_ != ForkGeneration()) return;
    // A receiver may drop the last reference to this end.
    const std::shared_ptr<Mailbox> ours = ours_;
    const std::shared_ptr<Mailbox> theirs = theirs_;
    const bool deliver_ours = ours->Seal(ClosedHere());
    if (theirs->Seal(ClosedByPeer())) theirs->Deliver(std::nullopt);
    if (deliver_ours) ours->Deliver(std::nullopt);
  }

  LinkKind kind() const override { return LinkKind::kInProcess; }
  const PeerIdentity& peer() const override { return peer_; }

 private:
  const PeerIdentity peer_;
  const std::shared_ptr<Mailbox> ours_;
  const std::shared_ptr<Mailbox> theirs_;
  const uint32_t generation_ = ForkGeneration();
};

}  // namespace

std::pair<std::shared_ptr<Link>, std::shared_ptr<Link>> MakeInProcessLink(PeerIdentity first,
                                                                          PeerIdentity second) {
  const auto to_first = std::make_shared<Mailbox>();
  const auto to_second = std::make_shared<Mailbox>();
  return {std::make_shared<InProcessLink>(std::move(second), to_first, to_second),
          std::make_shared<InProcessLink>(std::move(first), to_second, to_first)};
}

}  // namespace shoal
