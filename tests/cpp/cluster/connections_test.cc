#include "cluster/peers.h"
#include "graph/graph_size.h"
#include "link/in_process_link.h"
#include "support/status_checks.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

constexpr uint64_t kCaller = 7;

// Forgets lost connections, as a task does.
struct Forgetter final : Connection::Handler {
  void OnMessage(Connection& /*from*/, MessageType /*type*/, Decoder& message) override {
    message.Fail();
  }
  void OnLost(Connection& lost) override { peers->Forget(lost); }

  std::shared_ptr<Peers> peers;
};

// A link that stays open, but has no memory for any frame.
class StarvedLink final : public Link {
 public:
  void Start(std::shared_ptr<LinkReceiver> receiver) override { receiver_ = std::move(receiver); }
  Status Send(Frame /*frame*/) override { return ResourceExhausted("no memory for the frame"); }
  void Close() override { std::exchange(receiver_, nullptr)->OnClosed(Unavailable("closed")); }
  LinkKind kind() const override { return LinkKind::kTcp; }
  const PeerIdentity& peer() const override { return peer_; }

 private:
  const PeerIdentity peer_{"/job:ps/task:0", 1};
  std::shared_ptr<LinkReceiver> receiver_;
};

TEST(Peers, ACallersNewConnectionOutlivesItsOldOne) {
  const auto handler = std::make_shared<Forgetter>();
  const PeerIdentity self{"/job:ps/task:0", 1};
  handler->peers = std::make_shared<Peers>(self, DialOptions(), handler);
  const auto call = [&] {
    auto [callers_end, our_end] = MakeInProcessLink({"/job:worker/task:0", kCaller}, self);
    handler->peers->Accept(our_end, Origin());
    return callers_end;
  };
  const std::shared_ptr<Link> old_end = call();
  const std::shared_ptr<Connection> old = handler->peers->Find(kCaller);
  const std::shared_ptr<Link> new_end = call();
  old_end->Close();
  ASSERT_TRUE(old->is_lost());
  EXPECT_TRUE(FailsWith(old->loss(), Code::kUnavailable, "has given up this connection"));
  EXPECT_NE(handler->peers->Find(kCaller), nullptr);
  handler->peers->CloseAll();
}

TEST(Connection, AFrameThatCannotBeSentIsALossAndNotASilence) {
  const auto connection = std::make_shared<Connection>(std::make_shared<StarvedLink>(), "ps0:2222",
                                                       std::weak_ptr<Connection::Handler>());
  connection->Start();
  Status heard;
  connection->Request(MessageType::kClearContainers, connection->NewRequestId(),
                      [&](Connection& from, Decoder* /*response*/) { heard = from.loss(); });
  EXPECT_TRUE(FailsWith(heard, Code::kUnavailable, "no memory for the frame"));
}

TEST(Decoder, AGraphBeyondTheLimitIsRefusedBeforeAnyNodeIsRead) {
  constexpr size_t kTooMany = 10'000'001;
  EXPECT_TRUE(CheckGraphSize(kTooMany - 1).ok());
  EXPECT_TRUE(FailsWith(CheckGraphSize(kTooMany), Code::kResourceExhausted, "10000000 nodes"));

  Frame frame = Encode(kTooMany);
  frame.header.append(kTooMany * Encode(NodeDef()).header.size(), '\0');
  Decoder message(frame);
  EXPECT_TRUE(message.Read<GraphDef>().nodes.empty());
  EXPECT_FALSE(message.ok());
}

TEST(Connection, LongStringsNeedCreditToo) {
  EXPECT_EQ(Connection::PriceOf(ContentBytes(Tensor::Scalar(std::string("short")))), 0);
  EXPECT_EQ(Connection::PriceOf(ContentBytes(Tensor::Scalar(std::string(1 << 20, 'x')))),
            (1 << 20) + sizeof(TensorString));
}

}  // namespace
}  // namespace shoal
