#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <unordered_map>

#include "base/guarded.h"
#include "cluster/messages.h"
#include "link/link.h"
#include "net/origin.h"

namespace shoal {

// The bytes of the frames that some connections have carried.
struct Traffic {
  std::atomic<uint64_t> sent = 0;
  std::atomic<uint64_t> received = 0;
};

// A link to one task or client, with requests, responses and flow control on top. Thread-safe.
// Sending may run the peer's handlers, and so ours: hold no lock.
class Connection final : public LinkReceiver, public std::enable_shared_from_this<Connection> {
 public:
  class Handler {
   public:
    virtual ~Handler() = default;
    // Must not wait. Failing `message` closes the connection.
    virtual void OnMessage(Connection& from, MessageType type, Decoder& message) = 0;
    virtual void OnLost(Connection& lost) = 0;
  };
  // `response` is null if the connection was lost first.
  using OnResponse = std::function<void(Connection& from, Decoder* response)>;

  // `address` may be empty if the peer called us.
  Connection(std::shared_ptr<Link> link, std::string address, std::weak_ptr<Handler> handler,
             std::shared_ptr<Traffic> traffic = std::make_shared<Traffic>(), Origin origin = {});
  void Start() { link_->Start(shared_from_this()); }
  void Close() { link_->Close(); }
  // The loss will give `cause`, unless it has happened already.
  void Close(const Status& cause);

  Link& link() const { return *link_; }
  const PeerIdentity& peer() const { return link_->peer(); }
  bool is_incoming() const { return address_.empty(); }
  // Of a peer that has called us.
  const Origin& origin() const { return origin_; }
  bool is_lost() const { return is_lost_.load(); }
  // kUnavailable, naming the peer and what happened. Only once it is_lost().
  Status loss() const;
  // What happened, alone.
  Status cause() const { return state_.Lock()->cause; }

  // If it fails, the handler hears of the loss.
  void Send(Frame frame);

  uint64_t NewRequestId() { return next_request_.fetch_add(1, std::memory_order_relaxed); }
  template <typename... Values>
  void Request(MessageType type, uint64_t id, OnResponse on_response, const Values&... values) {
    if (Expect(id, on_response)) Send(Encode(type, id, values...));
  }
  template <typename... Values>
  void Respond(uint64_t id, const Values&... values) {
    Send(Encode(MessageType::kResponse, id, values...));
  }
  // Stops waiting for a response. False if its callback has been called, or is about to be.
  bool Abandon(uint64_t id) { return TakeCallback(id) != nullptr; }

  // Bounds the bytes that are pushed to the peer before anything there waits for them. The peer
  // holds a CreditFor each such tensor until it is used, and that gives the bytes back.
  static int64_t PriceOf(size_t tensor_bytes);
  bool TakeCredit(int64_t price);
  void RefundCredit(int64_t price) { credit_.fetch_add(price); }
  std::shared_ptr<const void> CreditFor(size_t tensor_bytes);
  static constexpr int64_t kCreditBytes = int64_t{256} << 20;

  void OnFrame(Frame frame) override;
  void OnClosed(const Status& cause) override;

 private:
  struct State {
    Status cause;
    std::unordered_map<uint64_t, OnResponse> awaited;
  };

  bool Expect(uint64_t id, OnResponse& on_response);
  OnResponse TakeCallback(uint64_t id);
  void ReturnCredit(int64_t bytes);

  const std::shared_ptr<Link> link_;
  const std::string address_;
  const std::weak_ptr<Handler> handler_;
  const std::shared_ptr<Traffic> traffic_;
  const Origin origin_;
  Guarded<State> state_;
  std::atomic<bool> is_lost_ = false;
  std::atomic<uint64_t> next_request_ = 0;
  std::atomic<int64_t> credit_ = kCreditBytes;
  std::atomic<int64_t> credit_owed_ = 0;
};

// For a response that is_incomplete().
Status NoMemoryForResponse(const Connection& from);

// "/job:ps/task:0 (ps0:2222)", as far as that is known.
std::string DescribePeer(const std::string& task, const std::string& address);

}  // namespace shoal
