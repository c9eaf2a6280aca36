#include "tensorflow/services/stock_link.h"

#include "base/log.h"
#include "cluster/worker/task_step.h"
#include "graph/device_name.h"
#include "link/in_process_link.h"
#include "shoal/_interop/worker.pb.h"
#include "tensorflow/services/edge_routes.h"
#include "tensorflow/services/master_stand_in.h"
#include "tensorflow/services/methods.h"
#include "tensorflow/services/worker_stand_in.h"

namespace shoal::interop {
namespace {

class StandIn final : public Connection::Handler {
 public:
  explicit StandIn(const StockServer& server)
      : name_(DescribePeer(server.identity.task, server.address)),
        master_(std::make_shared<MasterStandIn>(server)),
        worker_(std::make_shared<WorkerStandIn>(server)) {}

  void OnMessage(Connection& from, MessageType type, Decoder& message) override {
    if (worker_->OnMessage(from, type, message) || master_->OnMessage(from, type, message)) return;
    Log(LogLevel::kWarning, name_, " runs stock TensorFlow, which cannot do what was asked of it");
    from.Close();
  }

  void OnLost(Connection& /*lost*/) override {
    master_->Close();
    worker_->Close();
  }

 private:
  const std::string name_;
  const std::shared_ptr<MasterStandIn> master_;
  const std::shared_ptr<WorkerStandIn> worker_;
};

// The near end of a link hears only that the far end has closed. This adds why, if that is known.
class LossExplainer final : public LinkReceiver {
 public:
  LossExplainer(std::shared_ptr<LinkReceiver> receiver, std::weak_ptr<WatchedChannel> channel)
      : receiver_(std::move(receiver)), channel_(std::move(channel)) {}

  void OnFrame(Frame frame) override { receiver_->OnFrame(std::move(frame)); }
  void OnClosed(const Status& cause) override {
    const auto channel = channel_.lock();
    const Status silence = channel != nullptr ? channel->silence() : OkStatus();
    receiver_->OnClosed(silence.ok() ? cause : silence);
  }

 private:
  const std::shared_ptr<LinkReceiver> receiver_;
  const std::weak_ptr<WatchedChannel> channel_;
};

class StockLink final : public Link {
 public:
  explicit StockLink(StockServer server)
      : server_(std::move(server)), stand_in_(std::make_shared<StandIn>(server_)) {
    auto [near_end, far_end] = MakeInProcessLink(server_.caller, server_.identity);
    near_end_ = std::move(near_end);
    const auto far = std::make_shared<Connection>(std::move(far_end), "", stand_in_);
    far->Start();
    // Stock may have lost its sessions with the connection, so the link ends with it.
    const std::shared_ptr<WatchedChannel> channel = server_.stub->channel();
    channel_ = channel;
    channel->WhenDisconnected([weak = std::weak_ptr(far)] {
      if (const auto lost = weak.lock()) lost->Close();
    });
  }
  ~StockLink() override { near_end_->Close(); }

  const StockServer& server() const { return server_; }

  void Start(std::shared_ptr<LinkReceiver> receiver) override {
    near_end_->Start(std::make_shared<LossExplainer>(std::move(receiver), channel_));
  }
  Status Send(Frame frame) override { return near_end_->Send(std::move(frame)); }
  void Close() override { near_end_->Close(); }
  LinkKind kind() const override { return LinkKind::kGrpc; }
  const PeerIdentity& peer() const override { return server_.identity; }

 private:
  const StockServer server_;
  const std::shared_ptr<StandIn> stand_in_;
  std::shared_ptr<Link> near_end_;
  std::weak_ptr<WatchedChannel> channel_;
};

Status Identify(const GetStatusResponse& response, StockDialect setting, StockServer& server) {
  for (const wire::DeviceAttributes& device : response.device_attributes()) {
    const Result<DeviceName> name = DeviceName::Parse(device.name());
    if (!name.ok() || !name->job || !name->task || name->type != "CPU" || name->index != 0)
      continue;
    server.identity = {TaskName(*name->job, *name->task), device.incarnation()};
    server.dialect = ChooseDialect(setting, device.xla_global_id() != 0);
    return OkStatus();
  }
  return FailedPrecondition("the gRPC server at ", server.address, " has no CPU device");
}

class GrpcPeers final : public StockPeers {
 public:
  using OnDialed = std::function<void(Result<std::shared_ptr<Link>>)>;

  GrpcPeers(std::shared_ptr<Exchange> exchange, ClientOptions options)
      : exchange_(std::move(exchange)), options_(std::move(options)) {}

  void Dial(const Address& address, const PeerIdentity& self, OnDialed done) override {
    rpc::WithRuntime([server = StockServer{.address = ToString(address), .caller = self},
                      options = options_,
                      done = std::move(done)](const Result<rpc::Runtime*>& runtime) mutable {
      if (!runtime.ok()) return done(runtime.status());
      server.stub =
          std::make_shared<Stub>(**runtime, server.address, server.address, options.peer_timeout);
      Greet(std::move(server), options, std::move(done));
    });
  }

  Result<std::shared_ptr<const KeyedRoutes>> Route(const InstalledPlan& plan) override {
    const Program& program = plan.executable->program();
    std::vector<EdgeRoute> routes(program.ports.size());
    for (size_t i = 0; i < routes.size(); ++i) {
      const EdgePort& port = program.ports[i];
      if (!program.instructions[port.instruction].is_keyed) continue;
      const Node& end = program.graph[static_cast<int>(port.instruction)];
      if (port.peer >= plan.peers.size() || !IsStock(*plan.peers[port.peer]))
        return BlameNode(end, InvalidArgument("its edge leads to no stock task"));
      const StockServer& peer = static_cast<StockLink&>(plan.peers[port.peer]->link()).server();
      const bool is_send = end.role() == OpRole::kSend;
      routes[i] = {KeyPrefix(end.attrs["send_device"].AsString(),
                             (is_send ? peer.caller : peer.identity).incarnation,
                             end.attrs["recv_device"].AsString(), EdgeName(end.attrs, is_send)),
                   peer.dialect, peer.stub};
    }
    return std::make_shared<const EdgeRoutes>(plan.executable, std::move(routes), exchange_,
                                              Cleanup::kAtEnd);
  }

 private:
  static void Greet(StockServer server, const ClientOptions& options, OnDialed done) {
    const std::shared_ptr<Stub> stub = server.stub;
    const auto on_response = [server = std::move(server), setting = options.stock_dialect,
                              done = std::move(done)](const Status& status,
                                                      GetStatusResponse& response, auto) mutable {
      if (status.code() == Code::kUnimplemented)
        return done(Unimplemented("the gRPC server at ", server.address, " is no TensorFlow task"));
      if (status.code() == Code::kDeadlineExceeded)
        return done(Unavailable("the gRPC server at ", server.address, " did not answer in time"));
      const Status known = status.ok() ? Identify(response, setting, server) : status;
      if (!known.ok()) return done(known);
      server.stub->Rename(DescribePeer(server.identity.task, server.address));
      done(std::make_shared<StockLink>(std::move(server)));
    };
    stub->Call<GetStatusResponse>(method::kGetStatus, Empty(), on_response,
                                  {.timeout = options.peer_timeout});
  }

  const std::shared_ptr<Exchange> exchange_;
  const ClientOptions options_;
};

}  // namespace

std::shared_ptr<StockPeers> NewStockPeers(std::shared_ptr<Exchange> exchange,
                                          ClientOptions options) {
  return std::make_shared<GrpcPeers>(std::move(exchange), std::move(options));
}

}  // namespace shoal::interop
