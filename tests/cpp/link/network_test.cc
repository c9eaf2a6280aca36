#include "link/network.h"

#include <sys/resource.h>

#include <future>
#include <thread>

#include "link/fixtures.h"
#include "net/socket.h"
#include "net/timer.h"

namespace shoal {
namespace {

bool HostHasIpv6() { return ListenOn({"::1", 0}).ok(); }

TEST(Address, ParsesAndPrints) {
  for (const char* text : {"ps-0.example:2222", "10.0.0.1:0", "[::1]:65535", "[fe80::1%eth0]:1"}) {
    EXPECT_EQ(ToString(Address::Parse(text).ValueOrThrow()), text);
  }
  EXPECT_EQ(Address::Parse("[::1]:7")->host, "::1");
  EXPECT_EQ(Address::Parse("[::1]:7")->port, 7);
}

TEST(Address, SaysWhatIsWrong) {
  const std::vector<std::pair<std::string, std::string>> cases = {{"", "no port"},
                                                                  {"host", "no port"},
                                                                  {"[::1]", "no port"},
                                                                  {"host:", "0 to 65535"},
                                                                  {"host:-1", "0 to 65535"},
                                                                  {"host:65536", "0 to 65535"},
                                                                  {"host:22x", "0 to 65535"},
                                                                  {":2222", "no host"},
                                                                  {"::1:2222", "brackets"},
                                                                  {"[host]:1", "IPv6"},
                                                                  {"a b:1", "letters"},
                                                                  {"grpc://host:1", "scheme"}};
  for (const auto& [text, why] : cases) {
    const Status status = Address::Parse(text).status();
    EXPECT_TRUE(FailsWith(status, Code::kInvalidArgument, why));
    EXPECT_TRUE(FailsWith(status, Code::kInvalidArgument, "'" + text + "'"));
  }
}

TEST(Address, KnowsLoopback) {
  for (const char* host : {"localhost", "LocalHost", "127.0.0.1", "127.9.9.9", "::1"}) {
    EXPECT_TRUE((Address{host}.IsLoopback())) << host;
  }
  for (const char* host : {"0.0.0.0", "::", "10.0.0.1", "localhost.example", "127.example"}) {
    EXPECT_FALSE((Address{host}.IsLoopback())) << host;
  }
}

TEST(Listener, BindsLoopbackOnlyForALoopbackAddress) {
  const std::vector<Descriptor> sockets = ListenOn({"localhost", 0}).ValueOrThrow();
  EXPECT_EQ(sockets.size(), HostHasIpv6() ? 2 : 1);
  for (const Descriptor& socket : sockets) {
    EXPECT_TRUE(SocketAddress::LocalOf(socket).IsLoopback());
    EXPECT_EQ(SocketAddress::LocalOf(socket).v4.sin_port,
              SocketAddress::LocalOf(sockets[0]).v4.sin_port);
  }
}

TEST(Listener, LocalhostAnswersOnEachLoopbackOverEachLink) {
  for (const LinkKind kind : {LinkKind::kInProcess, LinkKind::kSharedMemory, LinkKind::kTcp}) {
    const ScopedVariable transport("SHOAL_TRANSPORT", TransportFor(kind));
    const TestTask task;
    for (const char* host : {"localhost", "127.0.0.1", HostHasIpv6() ? "::1" : "127.0.0.1"}) {
      EXPECT_EQ(DialAndWait({host, task.address().port}).ValueOrThrow()->kind(), kind);
    }
  }
}

TEST(Listener, ATakenPortIsNamedAndFreedAtOnce) {
  std::optional<TestTask> task(std::in_place);
  const Address address = task->address();
  EXPECT_EQ(LocalIncarnationAt(address), 11);
  EXPECT_TRUE(FailsWith(Listener::Bind(address, {}).status(), Code::kUnknown,
                        ToString(address) + ": Address already in use"));
  const ScopedVariable transport("SHOAL_TRANSPORT", "tcp");
  const std::shared_ptr<Link> lingering = DialAndWait(address).ValueOrThrow();
  task.reset();
  EXPECT_EQ(LocalIncarnationAt(address), 0);
  EXPECT_TRUE(FailsWith(DialAndWait(address).status(), Code::kUnavailable,
                        ToString(address) + ": Connection refused"));
  EXPECT_TRUE(IsOk(Listener::Bind(address, {}).status()));
}

TEST(Listener, ServesCallersFromBeforeAcceptAndMayGoInsideItsCallback) {
  for (const LinkKind kind : {LinkKind::kInProcess, LinkKind::kTcp}) {
    const ScopedVariable transport("SHOAL_TRANSPORT", TransportFor(kind));
    std::unique_ptr<Listener> listener = Listener::Bind({"localhost", 0}, {}).ValueOrThrow();
    auto link = std::async(std::launch::async, DialAndWait, listener->address());
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    std::atomic<bool> gone = false;
    const auto leave = [&](const std::shared_ptr<Link>& /*link*/, const Origin& /*origin*/) {
      listener.reset();
      gone = true;
    };
    listener->Accept({"late", 1}, AdmissionOfLoneTask(), leave, nullptr);
    EXPECT_EQ(link.get().ValueOrThrow()->kind(), kind);
    WaitUntil([&] { return gone.load(); });
  }
}

TEST(Listener, AThousandFitUnderALowSoftLimit) {
  rlimit before{};
  getrlimit(RLIMIT_NOFILE, &before);
  const rlimit low{256, before.rlim_max};
  setrlimit(RLIMIT_NOFILE, &low);
  const ScopedVariable transport("SHOAL_TRANSPORT", "auto");
  for (const TestTask& task : std::vector<TestTask>(1000)) {
    ASSERT_EQ(DialAndWait(task.address()).ValueOrThrow()->kind(), LinkKind::kInProcess);
  }
  setrlimit(RLIMIT_NOFILE, &before);
}

TEST(Dial, LooksUpNames) {
  const ScopedVariable transport("SHOAL_TRANSPORT", "shm");
  const TestTask task;
  // Only the system's resolver reads this short form of 127.0.0.1, and it asks no name server.
  EXPECT_EQ(DialAndWait({"127.1", task.address().port}).ValueOrThrow()->kind(),
            LinkKind::kSharedMemory);
}

TEST(Dial, TakesTcpIfTheListenerInsists) {
  const ScopedVariable listeners("SHOAL_TRANSPORT", "tcp");
  const TestTask task;
  const ScopedVariable callers("SHOAL_TRANSPORT", "shm");
  EXPECT_EQ(DialAndWait(task.address()).ValueOrThrow()->kind(), LinkKind::kTcp);
}

TEST(Settings, BadValuesAreNamed) {
  const std::vector<std::pair<const char*, const char*>> cases = {{"SHOAL_TRANSPORT", "rdma"},
                                                                  {"SHOAL_PEER_TIMEOUT", "soon"},
                                                                  {"SHOAL_PEER_TIMEOUT", "0"},
                                                                  {"SHOAL_PEER_TIMEOUT", "nan"}};
  for (const auto& [name, value] : cases) {
    const ScopedVariable variable(name, value);
    const std::string text = StrCat(name, " is '", value, "'");
    EXPECT_TRUE(
        FailsWith(Thrown([] { ServerOptions::FromEnvironment(); }), Code::kInvalidArgument, text));
    EXPECT_TRUE(
        FailsWith(Thrown([] { ClientOptions::FromEnvironment(); }), Code::kInvalidArgument, text));
  }
}

TEST(RunAfter, WaitsAtLeastItsDelay) {
  const auto start = std::chrono::steady_clock::now();
  std::atomic<bool> ran = false;
  RunAfter(std::chrono::milliseconds(20), [&] { ran = true; });
  WaitUntil([&] { return ran.load(); });
  EXPECT_GE(std::chrono::steady_clock::now() - start, std::chrono::milliseconds(20));
}

}  // namespace
}  // namespace shoal
