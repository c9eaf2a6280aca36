#include "cluster/master/master.h"

#include <algorithm>
#include <unordered_map>

#include "base/threads.h"
#include "cluster/master/master_session.h"

namespace shoal {

using Kind = ClientRequest::Kind;

class Master::Channel final : public MasterChannel {
 public:
  Channel(std::shared_ptr<Master> master, Origin origin)
      : master_(std::move(master)), origin_(std::move(origin)) {}
  ~Channel() override { Close(); }

  std::shared_ptr<Call> Submit(ClientRequest request, Runner runner, OnReply on_reply) override {
    const std::shared_ptr<MasterSession> session = *session_.Lock();
    if (request.kind == Kind::kClose) {
      Close();
      on_reply({});
    } else if (session == nullptr) {
      on_reply(request.kind == Kind::kOpen
                   ? Open(request.options, request.target)
                   : ClientReply{InvalidArgument("the session is not open")});
    } else if (request.kind == Kind::kReset) {
      master_->CloseSessions(session.get(),
                             Aborted("Session.reset has ended this session; make a new one"));
      return session->ClearContainers(std::move(request.containers), std::move(on_reply));
    } else {
      return session->Submit(std::move(request), runner, std::move(on_reply));
    }
    return nullptr;
  }

 private:
  ClientReply Open(SessionOptions& options, const std::string& target) {
    const Result<SessionCluster> cluster =
        target.empty() ? SessionCluster() : SessionCluster::ForMasterAt(options.cluster, target);
    if (!cluster.ok()) return {cluster.status()};
    const auto opened = master_->OpenSession(options, {.cluster = *cluster, .origin = origin_});
    if (opened.ok()) *session_.Lock() = *opened;
    return {.status = opened.status(), .timeout = options.operation_timeout};
  }

  void Close() {
    const std::shared_ptr<MasterSession> session = *session_.Lock();
    if (session != nullptr) session->Close(Cancelled("the session was closed"));
  }

  const std::shared_ptr<Master> master_;
  const Origin origin_;
  Guarded<std::shared_ptr<MasterSession>> session_;
};

// Serves a channel over a connection.
class Master::RemoteClient : public std::enable_shared_from_this<RemoteClient> {
 public:
  RemoteClient(std::shared_ptr<Connection> connection, std::unique_ptr<MasterChannel> channel)
      : connection_(std::move(connection)), channel_(std::move(channel)) {}

  void Serve(uint64_t id, ClientRequest request) {
    auto chain = std::make_shared<CallChain>();
    calls_.Lock()->emplace(id, chain);
    const bool takes_long = request.kind == Kind::kExtend || request.kind == Kind::kPrepare ||
                            request.kind == Kind::kStartPartialRun;
    if (!takes_long) return Submit(id, *chain, std::move(request));
    Schedule([self = shared_from_this(), id, chain, request = std::move(request)]() mutable {
      self->Submit(id, *chain, std::move(request));
    });
  }

  void Cancel(uint64_t id, const Status& cause) {
    std::shared_ptr<CallChain> chain;
    {
      const auto calls = calls_.Lock();
      if (const auto found = calls->find(id); found != calls->end()) chain = found->second;
    }
    if (chain != nullptr && !cause.ok()) chain->Cancel(cause);
  }

  void Close() {
    channel_->Submit({.kind = Kind::kClose}, Runner::kPassing, [](const ClientReply&) {});
  }

 private:
  void Submit(uint64_t id, CallChain& chain, ClientRequest request) {
    const auto call = channel_->Submit(std::move(request), Runner::kPassing,
                                       [self = shared_from_this(), id](const ClientReply& reply) {
                                         self->calls_.Lock()->erase(id);
                                         self->connection_->Respond(id, reply);
                                       });
    if (call != nullptr) chain.Add(call);
  }

  const std::shared_ptr<Connection> connection_;
  const std::unique_ptr<MasterChannel> channel_;
  Guarded<std::unordered_map<uint64_t, std::shared_ptr<CallChain>>> calls_;
};

std::unique_ptr<MasterChannel> Master::NewChannel(Origin origin) {
  return std::make_unique<Channel>(shared_from_this(), std::move(origin));
}

Result<std::shared_ptr<MasterSession>> Master::OpenSession(SessionOptions& options,
                                                           const SessionSetup& setup) {
  options.allow_soft_placement |= defaults_.allow_soft_placement;
  options.log_device_placement |= defaults_.log_device_placement;
  options.isolate_session_state |= defaults_.isolate_session_state;
  options.place_pruned_graph |= defaults_.place_pruned_graph;
  options.num_cpu_devices = std::max(options.num_cpu_devices, defaults_.num_cpu_devices);
  if (options.operation_timeout.count() == 0)
    options.operation_timeout = defaults_.operation_timeout;
  if (options.device_filters.empty()) options.device_filters = defaults_.device_filters;
  SHOAL_ASSIGN_OR_RETURN(auto session, MasterSession::Create(worker_, options, setup));
  auto state = state_.Lock();
  SHOAL_RETURN_IF_ERROR(state->stopped);
  std::erase_if(state->sessions,
                [](const std::weak_ptr<MasterSession>& old) { return old.expired(); });
  state->sessions.push_back(session);
  return session;
}

void Master::CloseSessions(const MasterSession* spared, const Status& cause) {
  const auto sessions = state_.Lock()->sessions;
  for (const std::weak_ptr<MasterSession>& weak : sessions) {
    if (const auto session = weak.lock(); session != nullptr && session.get() != spared)
      session->Close(cause);
  }
}

void Master::OnMessage(Connection& from, MessageType type, Decoder& message) {
  std::shared_ptr<RemoteClient> client;
  {
    auto state = state_.Lock();
    std::shared_ptr<RemoteClient>& known = state->clients[&from];
    if (known == nullptr)
      known = std::make_shared<RemoteClient>(from.shared_from_this(), NewChannel(from.origin()));
    client = known;
  }
  if (type == MessageType::kCancelRequest) {
    const auto [request, cause] = message.Read<CancelRequestMessage>();
    return client->Cancel(request, cause);
  }
  const auto id = message.Read<uint64_t>();
  Result<ClientRequest> request = message.ReadWithinLimit<ClientRequest>();
  if (!message.ok()) return;
  if (!request.ok()) return from.Respond(id, ClientReply{request.status()});
  client->Serve(id, *std::move(request));
}

void Master::OnLost(const Connection& lost) {
  const auto client = state_.Lock()->clients.extract(&lost);
  if (!client.empty()) client.mapped()->Close();
}

void Master::Stop(const Status& cause) {
  state_.Lock()->stopped = cause;
  CloseSessions(nullptr, cause);
  decltype(State::clients) clients;
  clients.swap(state_.Lock()->clients);
}

}  // namespace shoal
