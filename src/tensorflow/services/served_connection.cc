#include "tensorflow/services/served_connection.h"

#include <fcntl.h>
#include <linux/tcp.h>

#include <algorithm>
#include <cerrno>

#include "base/errors.h"
#include "base/log.h"
#include "net/settings.h"
#include "net/socket.h"
#include "net/timer.h"

namespace shoal::interop {
namespace {

// The system probes an idle connection. A caller that is alive answers, even if it is stopped.
void KeepAlive(const Descriptor& socket, std::chrono::milliseconds peer_timeout) {
  constexpr int kProbes = 3;
  const auto period =
      std::chrono::duration_cast<std::chrono::seconds>(peer_timeout / (kProbes + 1));
  const auto seconds = static_cast<int>(std::clamp<int64_t>(period.count(), 1, INT16_MAX));
  SetSocketOption(socket, IPPROTO_TCP, TCP_KEEPIDLE, seconds);
  SetSocketOption(socket, IPPROTO_TCP, TCP_KEEPINTVL, seconds);
  SetSocketOption(socket, IPPROTO_TCP, TCP_KEEPCNT, kProbes);
  SetSocketOption(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
}

}  // namespace

std::chrono::milliseconds TimeToComeBack(std::chrono::milliseconds idle,
                                         std::chrono::milliseconds peer_timeout) {
  // Later releases of gRPC close a live client's connection after 30 to 60 minutes without a call,
  // and on the wire that is the same as a death.
  const bool may_be_asleep = idle > std::chrono::minutes(25) && idle < std::chrono::minutes(65);
  return may_be_asleep ? std::chrono::days(7) : peer_timeout / 3;
}

// Holds the verdict on the caller, which may change from a refusal to an admission. Thread-safe.
class ServedConnection::Door : public std::enable_shared_from_this<Door> {
 public:
  explicit Door(GrpcConnection& connection)
      : refusal_(connection.verdict.status()), appeal_(std::move(connection.appeal)) {
    if (connection.verdict.ok()) Admit(*connection.verdict);
  }

  // Null until it is admitted.
  std::shared_ptr<StockCaller> caller() const { return *caller_.Lock(); }

  // Stock does not retry a call, so a task whose name may be about to resolve is kept waiting.
  void Decide(std::string_view method, const std::function<void(Status)>& decide) {
    constexpr int kMaxAppeals = 64;
    if (caller() != nullptr) return decide(OkStatus());
    const bool may_change =
        method.starts_with("/tensorflow.WorkerService/") || refusal_.code() == Code::kUnavailable;
    if (!may_change || appeals_ >= kMaxAppeals) return decide(refusal_);
    ++appeals_;
    Appeal(decide);
  }

 private:
  void Admit(const Origin& origin) {
    auto caller = caller_.Lock();
    if (*caller != nullptr) return;
    *caller = std::make_shared<StockCaller>();
    (*caller)->origin = origin;
  }

  void Appeal(const std::function<void(Status)>& decide) {
    appeal_([weak = weak_from_this(), decide](const Result<Origin>& verdict) {
      const auto self = weak.lock();
      if (self == nullptr) return decide(Unavailable("the task has stopped"));
      if (verdict.status().code() == Code::kUnavailable)
        return RunAfter(std::chrono::milliseconds(100), [self, decide] { self->Appeal(decide); });
      if (verdict.ok()) self->Admit(*verdict);
      --self->appeals_;
      decide(verdict.status());
    });
  }

  const Status refusal_;
  const decltype(GrpcConnection::appeal) appeal_;
  std::atomic<int> appeals_ = 0;
  Guarded<std::shared_ptr<StockCaller>> caller_;
};

Result<std::shared_ptr<ServedConnection>> ServedConnection::Start(
    rpc::Runtime& runtime, GrpcConnection connection, std::chrono::milliseconds peer_timeout,
    Callbacks callbacks) {
  const int grpcs_own = fcntl(connection.socket.get(), F_DUPFD_CLOEXEC, 0);
  if (grpcs_own < 0) return ResourceExhausted(ErrorText(errno));
  KeepAlive(connection.socket, peer_timeout);
  const auto door = std::make_shared<Door>(connection);
  rpc::Server::Setup setup{.ping_period = peer_timeout / 4};
  setup.handler = [door, serve = std::move(callbacks.serve)](const auto& call,
                                                             rpc::Received bytes) {
    serve(door->caller(), call, std::move(bytes));
  };
  if (!connection.verdict.ok())
    setup.gate = [door](auto method, const auto& decide) { door->Decide(method, decide); };

  auto served = std::make_shared<ServedConnection>();
  served->peer_timeout_ = peer_timeout;
  served->tick_ = std::min(peer_timeout / 8, std::chrono::milliseconds(1000));
  served->on_left_ = std::move(callbacks.on_left);
  served->traffic_ = std::move(callbacks.traffic);
  served->door_ = door;
  served->socket_ = std::move(connection.socket);
  served->server_ = runtime.NewServer(grpcs_own, std::move(setup));
  served->AwaitTick();
  return served;
}

void ServedConnection::AwaitTick() {
  RunAfter(tick_, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->Tick();
  });
}

void ServedConnection::Tick() {
  const uint64_t calls = server_->total_calls();
  const bool was_called = std::exchange(calls_seen_, calls) != calls;
  idle_ = was_called || server_->open_calls() > 0 ? std::chrono::milliseconds(0) : idle_ + tick_;
  age_ += tick_;
  if (IsWorthKeeping()) return AwaitTick();
  server_ = nullptr;
  shutdown(socket_.get(), SHUT_RDWR);
  socket_ = {};
  RunAfter(TimeToComeBack(idle_, peer_timeout_), [weak = weak_from_this()] {
    const auto self = weak.lock();
    if (self == nullptr) return;
    if (const auto caller = self->door_->caller()) caller->has_left = true;
    self->on_left_(*self);
  });
}

bool ServedConnection::IsWorthKeeping() {
  constexpr int kEstablished = 1;
  // Long enough for a refused caller to make the call that tells it why.
  constexpr std::chrono::seconds kStrangersStay(3);
  tcp_info info{};
  socklen_t size = sizeof(info);
  if (getsockopt(socket_.get(), IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return true;
  const uint64_t sent = info.tcpi_bytes_acked - std::exchange(bytes_sent_, info.tcpi_bytes_acked);
  const uint64_t received =
      info.tcpi_bytes_received - std::exchange(bytes_received_, info.tcpi_bytes_received);
  if (door_->caller() != nullptr) {
    traffic_->sent += sent;
    traffic_->received += received;
  }
  if (info.tcpi_state != kEstablished) return false;
  if (door_->caller() == nullptr) {
    const bool is_waiting = server_->open_calls() > 0 && age_ < std::chrono::minutes(3);
    if (age_ > kStrangersStay && !is_waiting) return false;
  }
  // A caller with an open call answers pings, unless a large message is moving instead. A system
  // that does not count bytes gives zero.
  const bool has_moved = sent + received > 0 || bytes_sent_ + bytes_received_ == 0;
  const bool owes_answer = server_->open_calls() > 0 || info.tcpi_unacked > 0;
  silence_ = owes_answer && !has_moved ? silence_ + tick_ : std::chrono::milliseconds(0);
  if (silence_ < peer_timeout_ - tick_) return true;
  Log(LogLevel::kWarning, "closed the gRPC connection from ",
      SocketAddress::PeerOf(socket_).Unmapped().ToAddress(), ": it was silent for nearly ",
      InSeconds(peer_timeout_), " (SHOAL_PEER_TIMEOUT sets the limit)");
  return false;
}

}  // namespace shoal::interop
