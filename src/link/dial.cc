#include <cerrno>

#include "base/errors.h"
#include "base/random.h"
#include "link/challenge.h"
#include "link/network.h"
#include "link/port.h"
#include "link/shared_memory_channel.h"
#include "link/side_socket.h"
#include "link/stream_link.h"
#include "link/tcp_channel.h"

namespace shoal {
namespace {

using OnDialed = std::function<void(Result<std::shared_ptr<Link>>)>;

// One attempt. Each step hands over to the next, and exactly one of them calls `done_`.
class Call : public std::enable_shared_from_this<Call> {
 public:
  Call(Address address, PeerIdentity self, LinkSettings settings, std::string token, OnDialed done)
      : address_(std::move(address)),
        self_(std::move(self)),
        settings_(settings),
        token_(std::move(token)),
        done_(std::move(done)) {}

  void Begin() {
    const std::shared_ptr<Port> port =
        settings_.nearest == LinkKind::kInProcess ? Port::Find(address_) : nullptr;
    if (port == nullptr) return Guard(&Call::LookUp);
    if (std::shared_ptr<Link> link = port->ConnectInProcess(self_)) return done_(std::move(link));
    if (Deadline::clock::now() >= deadline_) return Fail(Unavailable("it is not serving yet"));
    RunAfter(std::chrono::milliseconds(1), [self = shared_from_this()] { self->Begin(); });
  }

 private:
  // Runs a step that throws, before it has handed over, if the system is out of resources.
  void Guard(void (Call::*step)()) {
    try {
      (this->*step)();
    } catch (const std::system_error& error) {
      Fail(Unavailable(error.what()));
    }
  }

  void LookUp() {
    Resolve(address_, deadline_,
            [self = shared_from_this()](Result<std::vector<SocketAddress>> found) {
              if (!found.ok()) return self->Fail(found.status());
              self->endpoints_ = *std::move(found);
              self->Guard(&Call::Connect);
            });
  }

  void Connect() {
    if (next_endpoint_ == endpoints_.size()) return Fail(Unavailable(ErrorText(connect_error_)));
    // An address that swallows packets must leave time for the others.
    const Deadline now = Deadline::clock::now();
    const Deadline share = now + (deadline_ - now) / std::ssize(endpoints_);
    Descriptor socket = StartConnecting(endpoints_[next_endpoint_++]);
    if (!socket) return TryNextEndpoint(errno);
    socket_ = std::make_shared<WaitableSocket>(std::move(socket));
    socket_->Wait(WaitableSocket::Until::kWritable, share, [self = shared_from_this()](bool ready) {
      const int error = ready ? ConnectError(self->socket_->descriptor()) : ETIMEDOUT;
      if (error != 0) return self->TryNextEndpoint(error);
      self->Authenticate();
    });
  }

  void Authenticate() {
    if (token_.empty()) return Greet();
    ChallengeListener(socket_, token_, deadline_,
                      [self = shared_from_this()](const Status& proved) {
                        if (!proved.ok()) return self->Fail(proved);
                        self->Greet();
                      });
  }

  void TryNextEndpoint(int error) {
    // The first address is the one that the system prefers, so its failure says the most.
    if (connect_error_ == 0) connect_error_ = error;
    Guard(&Call::Connect);
  }

  void Greet() {
    Greeting greeting{.identity = self_, .peer_timeout = settings_.peer_timeout};
    if (settings_.nearest != LinkKind::kTcp) {
      const uint64_t number = RandomId();
      meeting_point_ = SideSocket::OpenMeetingPoint(number);
      if (meeting_point_) greeting.meeting_point = number;
    }
    const Status sent = SendGreeting(socket_->descriptor(), greeting);
    if (!sent.ok()) return Fail(sent);
    ReceiveGreeting(socket_, deadline_,
                    [self = shared_from_this()](const Result<Greeting>& answer) {
                      if (!answer.ok()) return self->Fail(answer.status());
                      self->Finish(*answer);
                    });
  }

  void Finish(const Greeting& answer) {
    // TCP lets a socket connect to itself, if it is lent the very port that it calls.
    if (!answer.is_answer) return Fail(Unavailable(ErrorText(ECONNREFUSED)));
    const bool shared = answer.meeting_point != 0 && meeting_point_;
    std::unique_ptr<Channel> channel =
        shared ? TakeSharedMemory(meeting_point_) : MakeTcpChannel(socket_->Release());
    meeting_point_ = {};
    socket_.reset();
    if (channel == nullptr) {
      settings_.nearest = LinkKind::kTcp;
      --next_endpoint_;
      return Guard(&Call::Connect);
    }
    std::shared_ptr<Link> link;
    try {
      link = MakeStreamLink(std::move(channel), answer, settings_.peer_timeout);
    } catch (const std::exception& error) {
      return Fail(Unavailable(error.what()));
    }
    done_(std::move(link));
  }

  void Fail(const Status& cause) {
    socket_.reset();
    done_(cause.Prefixed(StrCat("could not connect to ", address_, ": ")));
  }

  const Address address_;
  const PeerIdentity self_;
  LinkSettings settings_;
  const std::string token_;
  const OnDialed done_;
  const Deadline deadline_ = Deadline::clock::now() + settings_.peer_timeout;

  std::vector<SocketAddress> endpoints_;
  size_t next_endpoint_ = 0;
  int connect_error_ = 0;
  std::shared_ptr<WaitableSocket> socket_;
  Descriptor meeting_point_;
};

}  // namespace

void Dial(const Address& address, const PeerIdentity& self, OnDialed done) {
  const Result<LinkSettings> settings = LinkSettings::FromEnvironment();
  if (!settings.ok()) return done(settings.status());
  Result<Access> access = Access::FromEnvironment();
  if (!access.ok()) return done(access.status());
  std::make_shared<Call>(address, self, *settings, std::move(access->token), std::move(done))
      ->Begin();
}

}  // namespace shoal
