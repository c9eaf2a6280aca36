// What only links between processes do: chunks, heartbeats, and peers that die or freeze.

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "link/fixtures.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

using std::chrono::milliseconds;

constexpr const char* kEchoVariable = "LINK_TEST_ECHO_TO";

// A forked process that runs `body`, and then waits to be killed.
class Child {
 public:
  explicit Child(const std::function<void()>& body) : id_(fork()) {
    if (id_ != 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    body();
    std::this_thread::sleep_for(std::chrono::minutes(2));
    _exit(0);
  }
  ~Child() {
    Signal(SIGKILL);
    waitpid(id_, nullptr, 0);
  }

  void Signal(int number) const { kill(id_, number); }

 private:
  pid_t id_;
};

// A process that calls `address` and echoes. It is this program started anew, because
// ThreadSanitizer cannot follow threads that start after a fork.
Child EchoProcess(const Address& address) {
  const ScopedVariable variable(kEchoVariable, ToString(address).c_str());
  return Child([] { execl("/proc/self/exe", "link_test", "--gtest_brief=1", nullptr); });
}

class EchoInsteadOfTesting : public ::testing::Environment {
  void SetUp() override {
    const char* address = std::getenv(kEchoVariable);
    if (address == nullptr) return;
    const Result<std::shared_ptr<Link>> link = DialAndWait(Address::Parse(address).ValueOrThrow());
    if (link.ok()) Echo(*link)->WaitUntilClosed().IgnoreError();
    _exit(0);
  }
};
const auto* const kEchoRegistered = ::testing::AddGlobalTestEnvironment(new EchoInsteadOfTesting);

class StreamLinkTest : public ::testing::TestWithParam<LinkKind> {
 protected:
  const ScopedVariable transport_{"SHOAL_TRANSPORT", TransportFor(GetParam())};
};

INSTANTIATE_TEST_SUITE_P(All, StreamLinkTest,
                         ::testing::Values(LinkKind::kSharedMemory, LinkKind::kTcp), NameOf);

TEST_P(StreamLinkTest, AnUrgentFrameOvertakesALargeOne) {
  const LinkPair pair(GetParam());
  const std::string large(size_t{48} << 20, 'h');
  Recorder::On(*pair.ours);
  ASSERT_TRUE(IsOk(pair.ours->Send({large})));
  ASSERT_TRUE(IsOk(pair.ours->Send({"ordinary"})));
  ASSERT_TRUE(IsOk(pair.ours->Send({.header = "urgent", .urgent = true})));
  const auto received = Recorder::On(*pair.theirs);
  EXPECT_TRUE(received->Next().header == "urgent");
  EXPECT_TRUE(received->Next().header == large);
  EXPECT_EQ(received->Next().header, "ordinary");
}

TEST_P(StreamLinkTest, ManyBusyLinksEachKeepTheirOrder) {
  constexpr int kLinks = 8;
  constexpr int kFrames = 6;
  const auto tensor_of = [](int link, int frame) {
    return Patterned(DType::kInt32, size_t{1} << (17 + frame), link * kFrames + frame);
  };
  std::deque<LinkPair> pairs;
  std::vector<std::shared_ptr<Recorder>> replies;
  for (int link = 0; link < kLinks; ++link) {
    const LinkPair& pair = pairs.emplace_back(GetParam());
    Echo(pair.theirs);
    replies.push_back(Recorder::On(*pair.ours));
  }
  std::vector<Tensor> sent;
  for (int i = 0; i < kLinks * kFrames; ++i) sent.push_back(tensor_of(i % kLinks, i / kLinks));
  for (int i = 0; i < kLinks * kFrames; ++i) {
    ASSERT_TRUE(IsOk(pairs[i % kLinks].ours->Send({"", {sent[i]}})));
  }
  for (int i = 0; i < kLinks * kFrames; ++i) {
    const Tensor back = replies[i % kLinks]->Next().tensors.at(0);
    ASSERT_TRUE(std::ranges::equal(back.values<int32_t>(), sent[i].values<int32_t>())) << i;
  }
}

TEST_P(StreamLinkTest, HeartbeatsKeepAnIdleOrBusyLinkOpen) {
  const ScopedVariable timeout("SHOAL_PEER_TIMEOUT", "0.5");
  const LinkPair pair(GetParam());
  Echo(pair.theirs);
  const auto replies = Recorder::On(*pair.ours);
  // This end reads nothing for a while, which is not its peer's fault.
  pair.ours->BeginPolling();
  std::this_thread::sleep_for(milliseconds(1000));
  pair.ours->EndPolling();
  ASSERT_TRUE(IsOk(pair.ours->Send({"awake"})));
  EXPECT_EQ(replies->Next().header, "awake");
}

TEST_P(StreamLinkTest, AKilledPeerClosesTheLinkAndItsTensorsStay) {
  TestTask task;
  const Child peer = EchoProcess(task.address());
  const std::shared_ptr<Link> link = task.NextLink();
  EXPECT_EQ(link->kind(), GetParam());
  const auto replies = Recorder::On(*link);
  const Tensor tensor = Patterned(DType::kFloat32, 5'000'000);
  ASSERT_TRUE(IsOk(link->Send({"", {tensor}})));
  const Frame reply = replies->Next();

  std::string header;
  header.resize(20'000'000, 'h');
  peer.Signal(SIGSTOP);
  ASSERT_TRUE(IsOk(link->Send({header, {tensor}})));
  peer.Signal(SIGKILL);
  EXPECT_TRUE(FailsWith(replies->WaitUntilClosed(), Code::kUnavailable, "the peer closed"));
  EXPECT_TRUE(Identical(reply.tensors.at(0), tensor));
  WaitUntil([&] { return tensor.IsExclusive(); });
}

TEST_P(StreamLinkTest, AFrozenPeerClosesTheLink) {
  const ScopedVariable timeout("SHOAL_PEER_TIMEOUT", "0.5");
  TestTask task;
  const Child peer = EchoProcess(task.address());
  const std::shared_ptr<Link> link = task.NextLink();
  const auto replies = Recorder::On(*link);
  peer.Signal(SIGSTOP);
  EXPECT_TRUE(FailsWith(replies->WaitUntilClosed(), Code::kUnavailable, "silent for nearly 0.5 s"));
}

TEST_P(StreamLinkTest, AProcessThatWasPausedDoesNotBlameItsPeer) {
  TestTask task;
  const ScopedVariable only_in_the_peer("SHOAL_PEER_TIMEOUT", "0.5");
  const Child peer = EchoProcess(task.address());
  const std::shared_ptr<Link> link = task.NextLink();
  const auto replies = Recorder::On(*link);
  for (const int pause : {0, 1000}) {
    peer.Signal(SIGSTOP);
    std::this_thread::sleep_for(milliseconds(pause));
    peer.Signal(SIGCONT);
    std::this_thread::sleep_for(milliseconds(100));
    ASSERT_TRUE(IsOk(link->Send({"awake"})));
    EXPECT_EQ(replies->Next().header, "awake");
  }
  link->Close();
}

TEST_P(StreamLinkTest, AForkedChildKeepsNeitherPortNorLink) {
  std::optional<TestTask> task(std::in_place);
  const Address address = task->address();
  std::shared_ptr<Link> ours = DialAndWait(address).ValueOrThrow();
  const auto there = Recorder::On(*task->NextLink());
  const Child child([] {});

  ours.reset();
  EXPECT_TRUE(FailsWith(there->WaitUntilClosed(), Code::kUnavailable, "the peer closed"));
  task.reset();
  EXPECT_TRUE(IsOk(Listener::Bind(address, {}).status()));
}

TEST_P(StreamLinkTest, AForkedChildCannotUseItsParentsLink) {
  const LinkPair pair(GetParam());
  Echo(pair.theirs);
  const auto replies = Recorder::On(*pair.ours);
  const pid_t child = fork();
  if (child == 0) {
    const Status sent = pair.ours->Send({"child"});
    pair.ours->Close();
    _exit(FailsWith(sent, Code::kUnavailable, "forked") ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  ASSERT_TRUE(IsOk(pair.ours->Send({"parent"})));
  EXPECT_EQ(replies->Next().header, "parent");
}

}  // namespace
}  // namespace shoal
