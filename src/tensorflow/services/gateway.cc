#include "tensorflow/services/gateway.h"

#include <algorithm>
#include <array>
#include <map>
#include <type_traits>

#include "base/log.h"
#include "base/threads.h"
#include "tensorflow/services/master_service.h"
#include "tensorflow/services/methods.h"
#include "tensorflow/services/served_connection.h"
#include "tensorflow/services/stock_link.h"
#include "tensorflow/services/worker_service.h"

namespace shoal::interop {
namespace {

struct Services {
  void DropAbandonedSessions() {
    master.DropAbandonedSessions();
    worker.DropAbandonedSessions();
  }

  MasterService master;
  WorkerService worker;
};

struct Method {
  std::string_view path;
  Status (*serve)(Services&, const CallerPtr&, const CallPtr&, const rpc::Received&);
  // It reads or plans a graph, which would hold up the thread that serves all connections.
  bool is_slow = false;
};

// Only the methods that use a session take its caller.
template <auto kService, auto kMethod>
Status Invoke(Services& services, const CallerPtr& caller, const CallPtr& call,
              const rpc::Received& request) {
  auto& service = services.*kService;
  if constexpr (std::is_invocable_v<decltype(kMethod), decltype(service), CallPtr, rpc::Received>) {
    return (service.*kMethod)(call, request);
  } else {
    return (service.*kMethod)(caller, call, request);
  }
}
template <auto kMethod>
constexpr auto kOfMaster = Invoke<&Services::master, kMethod>;
template <auto kMethod>
constexpr auto kOfWorker = Invoke<&Services::worker, kMethod>;

// The most frequent first.
constexpr std::array kMethods = {
    Method{method::kRecvTensor, kOfWorker<&WorkerService::RecvTensor>},
    Method{method::kRunGraph, kOfWorker<&WorkerService::RunGraph>},
    Method{method::kCleanupGraph, kOfWorker<&WorkerService::CleanupGraph>},
    Method{method::kRunStep, kOfMaster<&MasterService::RunStep>},
    Method{method::kRunCallable, kOfMaster<&MasterService::RunCallable>},
    Method{method::kGetStatus, kOfWorker<&WorkerService::GetStatus>},
    Method{method::kCreateWorkerSession, kOfWorker<&WorkerService::CreateWorkerSession>},
    Method{method::kDeleteWorkerSession, kOfWorker<&WorkerService::DeleteWorkerSession>},
    Method{method::kRegisterGraph, kOfWorker<&WorkerService::RegisterGraph>, true},
    Method{method::kDeregisterGraph, kOfWorker<&WorkerService::DeregisterGraph>},
    Method{method::kCleanupAll, kOfWorker<&WorkerService::CleanupAll>},
    Method{method::kMarkRecvFinished, kOfWorker<&WorkerService::Acknowledge>},
    Method{method::kLogging, kOfWorker<&WorkerService::Acknowledge>},
    Method{method::kCreateSession, kOfMaster<&MasterService::CreateSession>, true},
    Method{method::kExtendSession, kOfMaster<&MasterService::ExtendSession>, true},
    Method{method::kPartialRunSetup, kOfMaster<&MasterService::PartialRunSetup>, true},
    Method{method::kCloseSession, kOfMaster<&MasterService::CloseSession>},
    Method{method::kListDevices, kOfMaster<&MasterService::ListDevices>},
    Method{method::kReset, kOfMaster<&MasterService::Reset>},
    Method{method::kMakeCallable, kOfMaster<&MasterService::MakeCallable>, true},
    Method{method::kReleaseCallable, kOfMaster<&MasterService::ReleaseCallable>},
};

void Dispatch(const std::shared_ptr<Services>& services, const CallerPtr& caller,
              const CallPtr& call, rpc::Received request) {
  const auto* method = std::find_if(kMethods.begin(), kMethods.end(),
                                    [&](const Method& m) { return m.path == call->method(); });
  if (method == kMethods.end())
    return Fail(*call, Unimplemented("Shoal does not serve ", call->method()));
  auto serve = [services, caller, call, method](const rpc::Received& bytes) {
    try {
      if (const Status refusal = method->serve(*services, caller, call, bytes); !refusal.ok())
        Fail(*call, refusal);
    } catch (const std::exception&) {
      Fail(*call, CurrentExceptionStatus());
    }
    // A slow call may have made a session after its caller had gone.
    if (caller->has_left) services->DropAbandonedSessions();
  };
  if (!method->is_slow) return ReadSoon(std::move(request), std::move(serve));
  Schedule([serve = std::move(serve), request = std::move(request)] { serve(request); });
}

class TaskGateway final : public Gateway, public std::enable_shared_from_this<TaskGateway> {
 public:
  explicit TaskGateway(ClientOptions options) : options_(std::move(options)) {}

  std::shared_ptr<StockPeers> stock_peers() const override {
    return NewStockPeers(exchange_, options_);
  }

  void Serve(std::shared_ptr<Worker> worker, std::shared_ptr<Master> master) override {
    *state_.Lock() = {std::move(worker), std::move(master)};
  }

  void Accept(GrpcConnection connection) override {
    rpc::WithRuntime([self = shared_from_this(),
                      caller = std::make_shared<GrpcConnection>(std::move(connection))](
                         const Result<rpc::Runtime*>& runtime) {
      if (!runtime.ok())
        return Log(LogLevel::kError, "closed a connection: ", runtime.status().message());
      self->Adopt(**runtime, std::move(*caller));
    });
  }

  void Stop() override { const State stopped = std::exchange(*state_.Lock(), {}); }

 private:
  struct State {
    // Null once it has stopped.
    std::shared_ptr<Worker> worker;
    std::shared_ptr<Master> master;
    std::shared_ptr<Services> services;
    std::map<const ServedConnection*, std::shared_ptr<ServedConnection>> connections;
  };

  void Adopt(rpc::Runtime& runtime, GrpcConnection connection) {
    auto state = state_.Lock();
    if (state->worker == nullptr) return;
    if (state->services == nullptr) {
      state->services.reset(
          new Services{MasterService(state->master, options_.stock_dialect),
                       WorkerService(state->worker, exchange_, runtime, options_)});
    }
    const auto on_left = [weak = weak_from_this()](const ServedConnection& left) {
      if (const auto self = weak.lock()) self->Forget(left);
    };
    const auto served = ServedConnection::Start(
        runtime, std::move(connection), options_.peer_timeout,
        {std::bind_front(Dispatch, state->services), on_left, state->worker->peers().traffic()});
    if (!served.ok())
      return Log(LogLevel::kWarning, "closed a connection: ", served.status().message());
    state->connections.emplace(served->get(), *served);
  }

  void Forget(const ServedConnection& left) {
    auto state = state_.Lock();
    if (state->connections.erase(&left) != 0)
      Schedule([services = state->services] { services->DropAbandonedSessions(); });
  }

  const ClientOptions options_;
  const std::shared_ptr<Exchange> exchange_ = std::make_shared<Exchange>();
  Guarded<State> state_;
};

}  // namespace

std::shared_ptr<Gateway> Gateway::Create(ClientOptions options) {
  return std::make_shared<TaskGateway>(std::move(options));
}

}  // namespace shoal::interop
