// Peers that speak another protocol, or break this one. They lose their connection and no more.

#include <sys/mman.h>
#include <unistd.h>

#include <future>
#include <random>

#include "base/bytes.h"
#include "base/random.h"
#include "link/fixtures.h"
#include "link/record.h"
#include "link/shm/ring.h"
#include "link/shm/segments.h"
#include "net/handshake.h"

namespace shoal {
namespace {

using namespace std::string_literals;

std::string Hello(uint64_t meeting_point = 0) {
  return Encode({.peer_timeout = std::chrono::seconds(15), .meeting_point = meeting_point});
}

std::string InVersion(char version, std::string greeting) {
  greeting[8] = version;
  return greeting;
}

std::string Record(RecordKind kind, std::string_view payload, size_t claimed = 0) {
  std::string bytes;
  PutFixed(bytes, RecordHeader{kind, static_cast<uint32_t>(std::max(claimed, payload.size()))});
  return bytes.append(payload);
}

// The place of elements that follow the head.
constexpr std::string_view kNoLoan("\0", 1);

std::string HeadOf(std::string_view list, std::string_view header = "") {
  std::string head;
  PutFixed(head, static_cast<uint32_t>(list.size()));
  head += list;
  PutString(head, header);
  return head;
}

// The head of a frame with one tensor, as far as its elements.
std::string Head(DType dtype, const std::vector<uint64_t>& dims, std::string_view place = "") {
  std::string list = "\1";
  PutFixed(list, dtype);
  PutFixed(list, static_cast<uint8_t>(dims.size()));
  for (const uint64_t dim : dims) PutVarint(list, dim);
  return HeadOf(list.append(place));
}

class BadCaller : public ::testing::Test {
 protected:
  // Shakes hands, writes `bytes` and hangs up. Returns once the link has closed.
  std::shared_ptr<Recorder> Stream(std::string_view bytes) {
    const RawSocket socket = RawSocket::ConnectTo(task_.address());
    socket.Write(Hello());
    auto received = Recorder::On(*task_.NextLink());
    socket.Write(bytes);
    socket.EndOutput();
    received->WaitUntilClosed().IgnoreError();
    return received;
  }

  void TearDown() override {
    const ScopedVariable transport("SHOAL_TRANSPORT", "tcp");
    EXPECT_TRUE(IsOk(DialAndWait(task_.address()).status()));
  }

  const ScopedVariable transport_{"SHOAL_TRANSPORT", "auto"};
  const ScopedVariable timeout_{"SHOAL_PEER_TIMEOUT", "1"};
  TestTask task_;
};

TEST_F(BadCaller, GarbageGrpcAndSilenceGetNoAnswer) {
  for (const std::string& bytes :
       {"GET / HTTP/1.1\r\n\r\n"s, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"s, std::string(100'000, '\0'),
        Hello().substr(0, 12) + "\xff\xff\xff\xff", Hello().substr(0, 12) + "\0\0\0\0"s,
        Hello().substr(0, 20)}) {
    const RawSocket socket = RawSocket::ConnectTo(task_.address());
    socket.Write(bytes);
    EXPECT_EQ(socket.ReadUntilClosed(), "");
  }
}

TEST_F(BadCaller, AnotherVersionIsToldOfThisOne) {
  const RawSocket socket = RawSocket::ConnectTo(task_.address());
  socket.Write(InVersion(99, Hello()));
  EXPECT_EQ(socket.ReadUntilClosed().substr(0, 12), Hello().substr(0, 12));
}

TEST_F(BadCaller, AnUnreachableMeetingPointMeansTcp) {
  const RawSocket socket = RawSocket::ConnectTo(task_.address());
  socket.Write(Hello(RandomId()));
  EXPECT_EQ(task_.NextLink()->kind(), LinkKind::kTcp);
}

TEST_F(BadCaller, BadRecordsCloseTheLinkWithTheirCause) {
  const auto whole = [](std::string_view head) { return Record(RecordKind::kWholeFrame, head); };
  const std::string awaits_bulk =
      Record(RecordKind::kHeadEnd, Head(DType::kUInt8, {10'000}, kNoLoan));
  const uint64_t huge = uint64_t{1} << 50;
  const std::vector<std::pair<std::string, std::string>> cases = {
      {Record(RecordKind{77}, "x"), "unexpected record"},
      {Record(RecordKind::kWholeFrame, "", UINT32_MAX), "unexpected record"},
      {Record(RecordKind::kBulk, "stray"), "unexpected record"},
      {awaits_bulk + Record(RecordKind::kBulk, "", 10'001), "unexpected record"},
      {Record(RecordKind::kAskForReceipt, ""), "unexpected record"},
      {Record(RecordKind::kReceipt, "x"), "unexpected record"},
      {awaits_bulk + awaits_bulk, "unexpected record"},
      {awaits_bulk + Record(RecordKind::kBulk, "cut short", 10'000), "the peer closed"},
      {whole(Head(DType::kUInt8, {10'000}, kNoLoan)), "lacks the elements"},
      {whole(Head(DType::kFloat32, {2}) + "7 bytes"), "size it claims"},
      {whole(Head(DType::kFloat32, {1}) + "5 bytes"), "size it claims"},
      {whole(Head(DType::kString, {1'000'000'000})), "size it claims"},
      {whole(HeadOf("\xff\xff\xff\xff\x7f")), "size it claims"},
      {whole(Head(DType{99}, {})), "no type has the number 99"},
      {whole(Head(DType::kFloat32, {huge})), "memory cannot hold"},
      {whole(Head(DType::kFloat32, {huge, huge})), "could not take in"},
      {whole(Head(DType::kFloat32, {UINT64_MAX})), "could not take in"},
      {whole(Head(DType::kFloat32, std::vector<uint64_t>(255, 1))), "could not take in"},
      {whole(Head(DType::kUInt8, {10'000}, "\1\0"s)), "shared memory"}};
  for (const auto& [bytes, cause] : cases) {
    const auto received = Stream(bytes);
    EXPECT_TRUE(FailsWith(received->WaitUntilClosed(), Code::kUnavailable, cause));
    EXPECT_EQ(received->waiting(), 0);
  }
}

TEST_F(BadCaller, BoolsAreMadeZeroOrOne) {
  const auto received = Stream(Record(RecordKind::kWholeFrame, Head(DType::kBool, {2}) + "\0\7"s) +
                               Record(RecordKind::kHeadEnd, Head(DType::kBool, {9000}, kNoLoan)) +
                               Record(RecordKind::kBulk, std::string(9000, 7)));
  EXPECT_EQ(received->Next().tensors.at(0).data<uint8_t>()[1], 1);
  EXPECT_EQ(received->Next().tensors.at(0).data<uint8_t>()[8999], 1);
}

TEST_F(BadCaller, RandomDamageSparesTheFramesBeforeIt) {
  const std::string first = Record(RecordKind::kWholeFrame, HeadOf("\0"s, "first"));
  const std::string split = Head(DType::kInt16, {70, 70}, kNoLoan);
  const std::string rest = Record(RecordKind::kWholeFrame, Head(DType::kString, {2}) + "\1a\2bc") +
                           Record(RecordKind::kHeadPart, split.substr(0, 2)) +
                           Record(RecordKind::kHeadEnd, split.substr(2)) +
                           Record(RecordKind::kBulk, std::string(9800, 'x'));
  ASSERT_EQ(Stream(first + rest)->waiting(), 3);
  std::mt19937 random(1);
  for (int i = 0; i < 300; ++i) {
    std::string damaged = rest;
    for (int n = 0; n <= i % 3; ++n) damaged[random() % 60] = static_cast<char>(random());
    EXPECT_EQ(Stream(first + damaged)->Next().header, "first");
  }
}

// What Dial makes of a listener that answers with `bytes`.
Status DialAnswering(std::string_view bytes) {
  const std::vector<Descriptor> listening = ListenOn({"127.0.0.1", 0}).ValueOrThrow();
  auto link =
      std::async(std::launch::async, DialAndWait, SocketAddress::LocalOf(listening[0]).ToAddress());
  const RawSocket socket = RawSocket::AcceptFrom(listening[0]);
  socket.Write(bytes);
  return link.get().status();
}

TEST(BadListener, IsToldApartByItsAnswer) {
  EXPECT_TRUE(FailsWith(DialAnswering("\0\0\6\4\0\0\0\0\0\0\3\0\0\0\1"s), Code::kUnimplemented,
                        "speaks gRPC"));
  EXPECT_TRUE(FailsWith(DialAnswering("SSH-2.0-OpenSSH\r\n"), Code::kInvalidArgument, "SSH-2.0"));
  EXPECT_TRUE(
      FailsWith(DialAnswering(InVersion(99, Hello())), Code::kFailedPrecondition, "version 99"));
  const ScopedVariable timeout("SHOAL_PEER_TIMEOUT", "0.3");
  EXPECT_TRUE(FailsWith(DialAnswering(""), Code::kUnavailable, "in time"));
}

TEST(BadSharer, AnImpossibleRingPositionIsRefused) {
  const auto ring = std::make_unique<Ring>();
  std::string bytes(100, 'x');
  const iovec piece{bytes.data(), bytes.size()};
  ring->writer.position = Ring::kCapacity + 1;
  EXPECT_TRUE(FailsWith(RingEnd(*ring, RingEnd::Role::kReader).Move({&piece, 1}, [] {}).status(),
                        Code::kUnavailable, "impossible"));
}

TEST(BadSharer, MemoryThatCouldShrinkOrWasNeverOfferedIsRefused) {
  const Descriptor unsealed(memfd_create("unsealed", MFD_CLOEXEC));
  ASSERT_EQ(ftruncate(unsealed.get(), 4096), 0);
  Borrower borrower(std::make_shared<LoanCounts>());
  EXPECT_TRUE(FailsWith(borrower.TakeOffer(64, unsealed), Code::kUnavailable, "could not map"));
  EXPECT_TRUE(FailsWith(borrower.Borrow(64).status(), Code::kUnavailable, "has not shared"));
}

}  // namespace
}  // namespace shoal
