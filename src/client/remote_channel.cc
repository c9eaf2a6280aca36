#include "client/remote_channel.h"

#include "base/random.h"
#include "cluster/master/contacts.h"
#include "cluster/peers.h"
#include "link/network.h"
#include "net/timer.h"

namespace shoal {
namespace {

// How long a master gets to answer a cancellation.
constexpr std::chrono::milliseconds kGrace(500);

// One request on a connection.
class RemoteCall final : public Call, public std::enable_shared_from_this<RemoteCall> {
 public:
  RemoteCall(std::shared_ptr<Connection> master, OnReply on_reply)
      : master_(std::move(master)),
        link_(&master_->link()),
        id_(master_->NewRequestId()),
        on_reply_(std::move(on_reply)) {}

  void Send(const ClientRequest& request) {
    const auto on_response = [self = shared_from_this()](Connection& master, Decoder* response) {
      if (response == nullptr) return self->on_reply_({master.loss()});
      if (response->is_incomplete()) return self->on_reply_({NoMemoryForResponse(master)});
      auto reply = response->Read<ClientReply>();
      self->on_reply_(
          response->ok() ? std::move(reply)
                         : ClientReply{Unavailable(master.peer().task, " sent a malformed reply")});
    };
    master_->Request(MessageType::kClientRequest, id_, on_response, request);
  }

  // The master's answer says what the step was waiting for, so it is worth a short wait.
  void Cancel(const Status& cause) override {
    master_->Send(FrameOf(CancelRequestMessage{id_, cause}));
    RunAfter(kGrace, [weak = weak_from_this(), cause] {
      const auto self = weak.lock();
      if (self == nullptr || !self->master_->Abandon(self->id_)) return;
      self->on_reply_({{cause.code(), StrCat(cause.message(), "; ", self->master_->peer().task,
                                             " does not answer")}});
    });
  }

  std::span<Link* const> links() const override { return {&link_, 1}; }

 private:
  const std::shared_ptr<Connection> master_;
  Link* const link_;
  const uint64_t id_;
  const OnReply on_reply_;
};

class RemoteChannel final : public MasterChannel {
 public:
  RemoteChannel(std::string address, const ClientOptions& options,
                std::shared_ptr<StockPeers> stock)
      : address_(std::move(address)),
        peers_(std::make_shared<Peers>(PeerIdentity{"", RandomId()}, DialOptions{options},
                                       std::weak_ptr<Connection::Handler>(), std::move(stock))) {}
  ~RemoteChannel() override { peers_->CloseAll(); }

  std::shared_ptr<Call> Submit(ClientRequest request, Runner /*runner*/,
                               OnReply on_reply) override {
    const std::shared_ptr<Connection> master = *master_->Lock();
    if (master != nullptr && !master->is_lost()) {
      // Other threads' steps must end even if the master is frozen.
      if (request.kind == ClientRequest::Kind::kClose)
        RunAfter(kGrace, [peers = peers_] { peers->CloseAll(); });
      const auto call = std::make_shared<RemoteCall>(master, std::move(on_reply));
      call->Send(request);
      return call;
    }
    if (request.kind == ClientRequest::Kind::kClose ||
        request.kind == ClientRequest::Kind::kDropPartialRun) {
      if (request.kind == ClientRequest::Kind::kClose)
        peers_->CloseAll();  // Ends an attempt to connect.
      on_reply({});
      return nullptr;
    }
    return Connect(master, std::move(request), std::move(on_reply));
  }

 private:
  // With an `earlier` connection, this only finds out which error is due.
  std::shared_ptr<Call> Connect(const std::shared_ptr<Connection>& earlier, ClientRequest request,
                                OnReply on_reply) {
    const auto chain = std::make_shared<CallChain>();
    const auto found = std::make_shared<std::shared_ptr<Connection>>();
    const auto then = [=, master = master_, request = std::move(request),
                       on_reply = std::move(on_reply)](const Status& status) {
      if (!status.ok()) return on_reply({status});
      if (earlier != nullptr) return on_reply({SessionEnded(*earlier, **found)});
      *master->Lock() = *found;
      const auto call = std::make_shared<RemoteCall>(*found, on_reply);
      call->Send(request);
      chain->Add(call);
    };
    const auto barrier =
        std::make_shared<Barrier>(std::vector{StrCat("the master at ", address_)}, then);
    chain->Add(barrier);
    barrier->Seal();
    const Peers::Persist persist = [=](const Status& obstacle) {
      return barrier->NoteObstacle(0, obstacle);
    };
    peers_->Connect("", address_, earlier == nullptr ? persist : nullptr,
                    [=](const Result<std::shared_ptr<Connection>>& connection) {
                      if (connection.ok()) *found = *connection;
                      barrier->Answer(0, connection.status());
                    });
    return chain;
  }

  const std::string address_;
  const std::shared_ptr<Peers> peers_;
  // Shared with an attempt to connect, which may outlive the channel.
  const std::shared_ptr<Guarded<std::shared_ptr<Connection>>> master_ =
      std::make_shared<Guarded<std::shared_ptr<Connection>>>();
};

}  // namespace

std::unique_ptr<MasterChannel> NewRemoteChannel(std::string address, const ClientOptions& options,
                                                std::shared_ptr<StockPeers> stock) {
  return std::make_unique<RemoteChannel>(std::move(address), options, std::move(stock));
}

}  // namespace shoal
