#include "net/handshake.h"

#include <absl/strings/escaping.h>

#include <algorithm>
#include <cerrno>

#include "base/bytes.h"
#include "base/errors.h"
#include "net/settings.h"

namespace shoal {
namespace {

constexpr std::string_view kMagic = "\x89SHOAL\r\n";
constexpr size_t kPreambleBytes = kMagic.size() + 2 * sizeof(uint32_t);
constexpr size_t kMaxBodyBytes = 4096;
constexpr std::string_view kHttp2Preface = "PRI * HTTP/2.0\r\n";
// An HTTP/2 server opens with a SETTINGS frame: a length, type 4, no flags and stream 0.
constexpr size_t kHttp2FrameHeaderBytes = 9;
constexpr std::string_view kSettingsAfterLength{"\4\0\0\0\0\0", 6};

bool CouldStartWith(std::string_view bytes, std::string_view start) {
  return start.starts_with(bytes.substr(0, start.size()));
}

// The size of the greeting that starts with `bytes`, as far as they tell.
Result<size_t> ExpectedSize(std::string_view bytes) {
  if (CouldStartWith(bytes, kMagic)) {
    if (bytes.size() < kPreambleBytes) return kPreambleBytes;
    const auto body = ByteReader(bytes.substr(kPreambleBytes - sizeof(uint32_t))).Fixed<uint32_t>();
    if (body > kMaxBodyBytes) return InvalidArgument("it announced a greeting of ", body, " bytes");
    return kPreambleBytes + body;
  }
  if (CouldStartWith(bytes, kChallengeMagic)) {
    return Status(Code::kUnauthenticated,
                  "it has a token, and this process has none; set the same SHOAL_TOKEN or "
                  "SHOAL_TOKEN_FILE for every task and client");
  }
  const bool grpc_caller = CouldStartWith(bytes, kHttp2Preface);
  const bool grpc_server =
      bytes[0] == 0 &&
      CouldStartWith(bytes.substr(std::min<size_t>(3, bytes.size())), kSettingsAfterLength);
  if (!grpc_caller && !grpc_server) {
    return InvalidArgument("it does not speak Shoal's protocol: it sent \"",
                           absl::CHexEscape(std::string(bytes)), "\"");
  }
  const size_t needed = grpc_caller ? kHttp2Preface.size() : kHttp2FrameHeaderBytes;
  if (bytes.size() < needed) return needed;
  return Unimplemented("it speaks gRPC, as stock TensorFlow does");
}

Result<Greeting> Decode(std::string_view bytes) {
  ByteReader in(bytes.substr(kMagic.size()));
  if (const auto version = in.Fixed<uint32_t>(); version != kProtocolVersion) {
    return FailedPrecondition("it speaks version ", version, " of Shoal's protocol, and this ",
                              "process version ", kProtocolVersion, ". Run one release on both");
  }
  in.Fixed<uint32_t>();
  Greeting greeting;
  greeting.is_answer = in.Fixed<uint8_t>() != 0;
  greeting.identity.task = in.String();
  greeting.identity.incarnation = in.Fixed<uint64_t>();
  greeting.peer_timeout = std::clamp(std::chrono::milliseconds(in.Fixed<int64_t>()),
                                     kShortestPeerTimeout, kLongestPeerTimeout);
  greeting.meeting_point = in.Fixed<uint64_t>();
  greeting.host = in.String();
  const auto code = static_cast<Code>(in.Fixed<uint8_t>());
  const std::string why(in.String());
  if (code != Code::kOk)
    greeting.refusal = {code == Code::kUnavailable ? code : Code::kPermissionDenied, why};
  if (!in.ok()) return InvalidArgument("its greeting is cut short");
  return greeting;
}

void KeepReceiving(const std::shared_ptr<WaitableSocket>& socket, TimePoint deadline,
                   SizeRule size_of, std::string bytes,
                   std::function<void(Result<std::string>)> done) {
  while (true) {
    const Result<size_t> expected = size_of(bytes);
    if (!expected.ok()) return done(expected.status());
    const size_t have = bytes.size();
    if (have == *expected) return done(std::move(bytes));
    bytes.resize(*expected);
    const ssize_t got = recv(socket->descriptor().get(), &bytes[have], *expected - have, 0);
    if (got == 0) return done(Unavailable("it closed the connection during the handshake"));
    if (got < 0 && errno != EAGAIN) return done(Unavailable(ErrorText(errno)));
    bytes.resize(have + std::max<ssize_t>(got, 0));
    if (got < 0) break;
  }
  // Only after reading, so that a process that was itself paused does not blame the other side.
  if (TimePoint::clock::now() >= deadline) {
    return done(Unavailable("it did not complete the handshake in time"));
  }
  socket->Wait(WaitableSocket::Until::kReadable, deadline,
               [socket, deadline, size_of, bytes = std::move(bytes), done = std::move(done)](
                   bool /*ready*/) { KeepReceiving(socket, deadline, size_of, bytes, done); });
}

}  // namespace

Status SendOpening(const Descriptor& socket, std::string_view bytes) {
  const ssize_t sent = send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (sent == bytes.size()) return OkStatus();
  return Unavailable(ErrorText(sent < 0 ? errno : ENOBUFS));
}

void ReceiveOpening(const std::shared_ptr<WaitableSocket>& socket, TimePoint deadline,
                    SizeRule size_of, std::function<void(Result<std::string>)> done) {
  KeepReceiving(socket, deadline, size_of, "", std::move(done));
}

std::string Encode(const Greeting& greeting) {
  std::string body;
  PutFixed<uint8_t>(body, greeting.is_answer ? 1 : 0);
  PutString(body, greeting.identity.task);
  PutFixed(body, greeting.identity.incarnation);
  PutFixed<int64_t>(body, greeting.peer_timeout.count());
  PutFixed(body, greeting.meeting_point);
  PutString(body, greeting.host);
  PutFixed(body, static_cast<uint8_t>(greeting.refusal.code()));
  PutString(body, greeting.refusal.message());

  std::string bytes(kMagic);
  PutFixed(bytes, kProtocolVersion);
  PutFixed(bytes, static_cast<uint32_t>(body.size()));
  return bytes + body;
}

Status SendGreeting(const Descriptor& socket, const Greeting& greeting) {
  const std::string bytes = Encode(greeting);
  if (bytes.size() > kPreambleBytes + kMaxBodyBytes) {
    return InvalidArgument("a task name of ", greeting.identity.task.size(), " bytes is too long");
  }
  return SendOpening(socket, bytes);
}

void ReceiveGreeting(const std::shared_ptr<WaitableSocket>& socket, TimePoint deadline,
                     std::function<void(Result<Greeting>)> done) {
  ReceiveOpening(socket, deadline, ExpectedSize,
                 [done = std::move(done)](const Result<std::string>& bytes) {
                   done(bytes.ok() ? Decode(*bytes) : bytes.status());
                 });
}

}  // namespace shoal
