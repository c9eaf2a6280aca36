#include <algorithm>
#include <cerrno>

#include "base/errors.h"
#include "base/random.h"
#include "link/network.h"
#include "link/port.h"
#include "link/shm/shared_memory_channel.h"
#include "link/shm/side_socket.h"
#include "link/stream_link.h"
#include "link/tcp/tcp_channel.h"
#include "net/challenge.h"
#include "net/local_peer.h"
#include "net/name_cache.h"
#include "net/timer.h"

namespace shoal {
namespace {

using OnDialed = std::function<void(Result<std::shared_ptr<Link>>)>;

// One attempt. Each step hands over to the next, and exactly one of them calls `done_`.
class Call : public std::enable_shared_from_this<Call> {
 public:
  Call(Address address, PeerIdentity self, const DialOptions& options, OnDialed done)
      : address_(std::move(address)),
        self_(std::move(self)),
        options_(options.client),
        own_host_(options.own_host),
        done_(std::move(done)) {}

  void Begin() {
    const std::shared_ptr<Port> port =
        options_.transport == Transport::kAuto ? Port::Find(address_) : nullptr;
    if (port == nullptr) return Guard(&Call::LookUp);
    if (std::shared_ptr<Link> link = port->ConnectInProcess(self_)) return done_(std::move(link));
    if (TimePoint::clock::now() >= deadline_) return Fail(Unavailable("it is not serving yet"));
    RunAfter(std::chrono::milliseconds(1), [self = shared_from_this()] { self->Begin(); });
  }

 private:
  struct Route {
    SocketAddress endpoint;
    std::optional<SocketAddress> source;
  };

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
              for (const SocketAddress& endpoint : *found) self->routes_.push_back({endpoint});
              self->Guard(&Call::Connect);
            });
  }

  void Connect() {
    if (next_route_ == routes_.size()) return Fail(Unavailable(ErrorText(connect_error_)));
    // An address that swallows packets must leave time for the others.
    const TimePoint now = TimePoint::clock::now();
    const TimePoint share = now + (deadline_ - now) / std::ssize(routes_);
    const Route& route = routes_[next_route_++];
    Descriptor socket = StartConnecting(route.endpoint, route.source);
    if (!socket) return TryNextEndpoint(errno);
    socket_ = std::make_shared<WaitableSocket>(std::move(socket));
    socket_->Wait(WaitableSocket::Until::kWritable, share, [self = shared_from_this()](bool ready) {
      const int error = ready ? ConnectError(self->socket_->descriptor()) : ETIMEDOUT;
      if (error != 0) return self->TryNextEndpoint(error);
      self->Authenticate();
    });
  }

  void Authenticate() {
    if (options_.token.empty()) return Greet();
    ChallengeListener(socket_, options_.token, deadline_,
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
    Greeting greeting{.identity = self_, .peer_timeout = options_.peer_timeout, .host = own_host_};
    if (options_.transport != Transport::kTcp) {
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
    if (!answer.refusal.ok()) return TryListedAddresses(answer.refusal);
    const bool shared = answer.meeting_point != 0 && meeting_point_;
    std::unique_ptr<Channel> channel =
        shared ? TakeSharedMemory(meeting_point_) : MakeTcpChannel(socket_->Release());
    meeting_point_ = {};
    socket_.reset();
    if (channel == nullptr) {
      options_.transport = Transport::kTcp;
      --next_route_;
      return Guard(&Call::Connect);
    }
    std::shared_ptr<Link> link;
    try {
      link = MakeStreamLink(std::move(channel), answer, options_.peer_timeout);
    } catch (const std::exception& error) {
      return Fail(Unavailable(error.what()));
    }
    done_(std::move(link));
  }

  // A host with several addresses may have called from one that its cluster spec does not name.
  void TryListedAddresses(const Status& refusal) {
    if (!refusal_.ok() || own_host_.empty()) return Fail(refusal);
    refusal_ = refusal;
    // A route that the system would not choose may swallow packets, and the refusal is due soon.
    deadline_ = std::min(deadline_, TimePoint::clock::now() + std::chrono::seconds(2));
    const SocketAddress refused = SocketAddress::LocalOf(socket_->descriptor());
    Resolve({own_host_}, deadline_,
            [self = shared_from_this(), refused](const Result<std::vector<SocketAddress>>& own) {
              if (!own.ok()) return self->Fail(own.status());
              self->RouteFrom(*own, refused);
              self->Guard(&Call::Connect);
            });
  }

  void RouteFrom(const std::vector<SocketAddress>& sources, const SocketAddress& refused) {
    const std::vector<Route> plain = std::exchange(routes_, {});
    next_route_ = 0;
    for (const SocketAddress& source : sources) {
      if (source.IsLoopback() || source.host_bytes() == refused.host_bytes() ||
          !IsOwnAddress(source))
        continue;
      for (const Route& route : plain) {
        if (route.endpoint.is_v6() == source.is_v6()) routes_.push_back({route.endpoint, source});
      }
    }
  }

  void Fail(const Status& cause) {
    socket_.reset();
    done_((refusal_.ok() ? cause : refusal_)
              .Prefixed(StrCat("could not connect to ", address_, ": ")));
  }

  const Address address_;
  const PeerIdentity self_;
  ClientOptions options_;
  const std::string own_host_;
  const OnDialed done_;
  TimePoint deadline_ = TimePoint::clock::now() + options_.peer_timeout;

  std::vector<Route> routes_;
  size_t next_route_ = 0;
  // The listener's first one.
  Status refusal_;
  int connect_error_ = 0;
  std::shared_ptr<WaitableSocket> socket_;
  Descriptor meeting_point_;
};

}  // namespace

void Dial(const Address& address, const PeerIdentity& self, const DialOptions& options,
          OnDialed done) {
  std::make_shared<Call>(address, self, options, std::move(done))->Begin();
}

}  // namespace shoal
