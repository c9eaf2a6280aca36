#include "link/port.h"

#include <netinet/tcp.h>

#include <array>
#include <cerrno>
#include <unordered_map>

#include "base/errors.h"
#include "base/guarded.h"
#include "base/log.h"
#include "base/per_process.h"
#include "link/in_process_link.h"
#include "link/shm/shared_memory_channel.h"
#include "link/stream_link.h"
#include "link/tcp/tcp_channel.h"
#include "net/challenge.h"
#include "net/settings.h"
#include "net/timer.h"

namespace shoal {
namespace {

using PortsByName = Guarded<std::unordered_map<std::string, std::shared_ptr<Port>>>;

// The loopback hosts at which a caller would reach `socket`.
std::vector<std::string> LoopbackHostsOf(const Address& socket) {
  if (socket.host == "::") return {"localhost", "127.0.0.1", "::1"};
  if (socket.host == "0.0.0.0" || socket.host == "127.0.0.1") return {"localhost", "127.0.0.1"};
  if (socket.host == "::1") return {"localhost", "::1"};
  return {};
}

class PortListener final : public Listener {
 public:
  explicit PortListener(std::shared_ptr<Port> port) : port_(std::move(port)) {}
  ~PortListener() override {
    if (generation_ == ForkGeneration()) port_->Close();
  }

  const Address& address() const override { return port_->address(); }
  void Accept(PeerIdentity self, std::shared_ptr<Admission> admission, OnLink on_link,
              OnGrpc on_grpc) override {
    port_->Accept(std::move(self), std::move(admission), std::move(on_link), std::move(on_grpc));
  }

 private:
  const std::shared_ptr<Port> port_;
  // In a forked child the port is still the parent's, and the parent's PortsByName keeps it.
  const uint32_t generation_ = ForkGeneration();
};

}  // namespace

Result<std::unique_ptr<Listener>> Listener::Bind(const Address& address,
                                                 const ServerOptions& options) {
  try {
    SHOAL_ASSIGN_OR_RETURN(std::shared_ptr<Port> port, Port::Open(address, options));
    return std::make_unique<PortListener>(std::move(port));
  } catch (const std::exception& error) {
    return Unknown("could not listen on ", address, ": ", error.what());
  }
}

uint64_t LocalIncarnationAt(const Address& address) {
  const std::shared_ptr<Port> port = Port::Find(address);
  return port == nullptr ? 0 : port->incarnation();
}

Result<std::shared_ptr<Port>> Port::Open(const Address& address, const ServerOptions& options) {
  SHOAL_RETURN_IF_ERROR(CheckOptions(options));
  const bool is_exact = !options.bind.empty();
  const Address wanted{is_exact ? WithoutBrackets(options.bind) : address.host, address.port};
  SHOAL_ASSIGN_OR_RETURN(std::vector<Descriptor> sockets, ListenOn(wanted, is_exact));
  Address bound{address.host, SocketAddress::LocalOf(sockets.front()).ToAddress().port};
  auto port = std::make_shared<Port>(std::move(bound), options, std::move(sockets));
  auto ports = PerProcess<PortsByName>().Lock();
  for (const std::string& name : port->names_) ports->emplace(name, port);
  return port;
}

std::shared_ptr<Port> Port::Find(const Address& address) {
  const std::string name = ToString(address);
  auto ports = PerProcess<PortsByName>().Lock();
  const auto found = ports->find(name);
  return found == ports->end() ? nullptr : found->second;
}

Port::Port(Address address, ServerOptions options, std::vector<Descriptor> sockets)
    : address_(std::move(address)), options_(std::move(options)), names_{ToString(address_)} {
  for (Descriptor& socket : sockets) {
    for (std::string& host : LoopbackHostsOf(SocketAddress::LocalOf(socket).ToAddress())) {
      names_.push_back(ToString(Address{std::move(host), address_.port}));
    }
    sockets_.push_back(std::make_unique<WaitableSocket>(std::move(socket)));
  }
}

void Port::Accept(PeerIdentity self, std::shared_ptr<Admission> admission, Listener::OnLink on_link,
                  Listener::OnGrpc on_grpc) {
  const std::lock_guard lock(mutex_);
  self_ = std::move(self);
  admission_ = std::move(admission);
  on_link_ = std::move(on_link);
  on_grpc_ = std::move(on_grpc);
  incarnation_ = self_.incarnation;
  for (size_t i = 0; i < sockets_.size(); ++i) AwaitCallers(i);
}

std::shared_ptr<Link> Port::ConnectInProcess(const PeerIdentity& caller) {
  const std::lock_guard lock(mutex_);
  if (!on_link_) return nullptr;
  auto [callers_end, our_end] = MakeInProcessLink(caller, self_);
  HandOver(std::move(our_end), Origin());
  return callers_end;
}

void Port::Close() {
  {
    auto ports = PerProcess<PortsByName>().Lock();
    for (const std::string& name : names_) {
      const auto found = ports->find(name);
      if (found != ports->end() && found->second.get() == this) ports->erase(found);
    }
  }
  const std::lock_guard lock(mutex_);
  // A child between fork and exec still has the sockets, so closing alone may not free the port.
  for (const auto& socket : sockets_) shutdown(socket->descriptor().get(), SHUT_RDWR);
  sockets_.clear();
  on_link_ = nullptr;
  on_grpc_ = nullptr;
}

void Port::AwaitCallers(size_t socket_index) {
  sockets_[socket_index]->Wait(
      WaitableSocket::Until::kReadable, TimePoint::max(),
      [self = shared_from_this(), socket_index](bool) { self->AdmitCallers(socket_index); });
}

void Port::AdmitCallers(size_t socket_index) {
  Descriptor connection;
  {
    const std::lock_guard lock(mutex_);
    if (sockets_.empty()) return;
    connection = AcceptConnection(sockets_[socket_index]->descriptor());
    if (!connection && errno != EAGAIN && errno != ECONNABORTED) {
      Log(LogLevel::kWarning, address_, " cannot accept a connection: ", ErrorText(errno));
      return RunAfter(std::chrono::seconds(1), [self = shared_from_this(), socket_index] {
        self->AdmitCallers(socket_index);
      });
    }
    AwaitCallers(socket_index);
  }
  if (!connection) return;
  const Address caller = SocketAddress::PeerOf(connection).Unmapped().ToAddress();
  // The system hands out the lowest free descriptor, so this one counts those of every protocol.
  if (connection.get() >= options_.max_connections) {
    return LogRefusal(
        caller, ResourceExhausted("the process has ", options_.max_connections,
                                  " connections and files open, which is SHOAL_MAX_CONNECTIONS"));
  }
  Triage(std::make_shared<WaitableSocket>(std::move(connection)), caller,
         TimePoint::clock::now() + options_.peer_timeout);
}

// Tells gRPC from our own link by the first bytes, which are left for either to read.
void Port::Triage(const std::shared_ptr<WaitableSocket>& socket, const Address& caller,
                  TimePoint deadline) {
  constexpr std::string_view kHttp2Start = "PRI * HTTP/2";
  std::array<char, kHttp2Start.size()> start{};
  const ssize_t got = recv(socket->descriptor().get(), start.data(), start.size(), MSG_PEEK);
  const bool is_empty = got < 0 && errno == EAGAIN;
  const std::string_view seen(start.data(), std::max<ssize_t>(got, 0));
  if (seen == kHttp2Start) return AdmitGrpc(socket, caller);
  if (TimePoint::clock::now() < deadline) {
    const auto again = [=, self = shared_from_this()](auto...) {
      self->Triage(socket, caller, deadline);
    };
    if (is_empty) return socket->Wait(WaitableSocket::Until::kReadable, deadline, again);
    // The socket stays readable while a part of the start is waiting in it.
    if (got > 0 && kHttp2Start.starts_with(seen))
      return RunAfter(std::chrono::milliseconds(20), again);
  }
  Authenticate(socket, caller, deadline);
}

void Port::AdmitGrpc(const std::shared_ptr<WaitableSocket>& socket, const Address& caller) {
  Applicant seen = Applicant::At(socket->descriptor());
  seen.speaks_grpc = true;
  Applicant as_task = seen;
  as_task.is_task = true;
  const auto appeal = [admission = admission_, as_task](Admission::OnVerdict done) {
    admission->Check(as_task, std::move(done));
  };
  admission_->Check(seen, [=, self = shared_from_this()](Result<Origin> verdict) {
    const std::lock_guard lock(self->mutex_);
    if (!self->on_grpc_) return self->LogRefusal(caller, Unimplemented("it speaks gRPC"));
    if (verdict.ok()) {
      Log(LogLevel::kDebug, self->address_, " serves gRPC to ", caller);
    } else {
      self->LogRefusal(caller, verdict.status());
      // Behind a token, not a byte of a stranger's is parsed.
      if (!self->options_.token.empty()) return;
    }
    SetSocketOption(socket->descriptor(), IPPROTO_TCP, TCP_NODELAY, 1);
    self->on_grpc_({socket->Release(), std::move(verdict), appeal});
  });
}

void Port::Authenticate(const std::shared_ptr<WaitableSocket>& socket, const Address& caller,
                        TimePoint deadline) {
  if (options_.token.empty()) return Greet(socket, caller, deadline);
  ChallengeCaller(socket, options_.token, deadline,
                  [=, self = shared_from_this()](const Status& proved) {
                    if (!proved.ok()) return self->LogRefusal(caller, proved);
                    self->Greet(socket, caller, deadline);
                  });
}

void Port::LogRefusal(const Address& caller, const Status& cause) const {
  // Health checks connect and hang up all day, and a caller that must try again logs why itself.
  const bool hung_up = cause.code() == Code::kUnavailable;
  Log(hung_up ? LogLevel::kDebug : LogLevel::kWarning, address_, " closed a connection from ",
      caller, ": ", cause.message());
}

void Port::Greet(const std::shared_ptr<WaitableSocket>& socket, const Address& caller,
                 TimePoint deadline) {
  ReceiveGreeting(socket, deadline,
                  [=, self = shared_from_this()](const Result<Greeting>& greeting) {
                    if (greeting.ok()) return self->Admit(socket, caller, *greeting);
                    if (const Code code = greeting.status().code();
                        code == Code::kFailedPrecondition || code == Code::kUnauthenticated) {
                      // Tells the caller which version is spoken here, and that there is no token.
                      SendGreeting(socket->descriptor(), {.is_answer = true}).IgnoreError();
                    }
                    self->LogRefusal(caller, greeting.status());
                  });
}

void Port::Admit(const std::shared_ptr<WaitableSocket>& socket, const Address& caller,
                 const Greeting& greeting) {
  if (greeting.is_answer)
    return LogRefusal(caller, InvalidArgument("it sent an answer in place of a greeting"));
  const auto answer = [=, self = shared_from_this()](const Result<Origin>& verdict) {
    const Status answered = self->Answer(*socket, greeting, verdict);
    if (!answered.ok()) self->LogRefusal(caller, answered);
  };
  if (!options_.token.empty()) return answer(Origin());
  Applicant seen = Applicant::At(socket->descriptor());
  seen.is_task = !greeting.host.empty();
  seen.host = greeting.host;
  admission_->Check(seen, answer);
}

Status Port::Answer(WaitableSocket& connection, const Greeting& greeting,
                    const Result<Origin>& verdict) {
  const std::lock_guard lock(mutex_);
  if (!on_link_) return Unavailable("the task has stopped");
  if (!verdict.ok()) {
    SendGreeting(connection.descriptor(), {.is_answer = true, .refusal = verdict.status()})
        .IgnoreError();
    return verdict.status();
  }
  Greeting answer{.is_answer = true, .identity = self_, .peer_timeout = options_.peer_timeout};
  std::unique_ptr<Channel> channel;
  if (greeting.meeting_point != 0 && options_.transport != Transport::kTcp) {
    channel = OfferSharedMemory(greeting.meeting_point);
    if (channel != nullptr) answer.meeting_point = greeting.meeting_point;
  }
  SHOAL_RETURN_IF_ERROR(SendGreeting(connection.descriptor(), answer));
  if (channel == nullptr) channel = MakeTcpChannel(connection.Release());
  HandOver(MakeStreamLink(std::move(channel), greeting, options_.peer_timeout), *verdict);
  return OkStatus();
}

void Port::HandOver(std::shared_ptr<Link> link, Origin origin) {
  // A copy, in case it closes the port.
  const Listener::OnLink on_link = on_link_;
  on_link(std::move(link), std::move(origin));
}

}  // namespace shoal
