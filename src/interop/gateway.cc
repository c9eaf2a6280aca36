#include "interop/gateway.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/log.h"
#include "base/threads.h"
#include "interop/master_service.h"
#include "interop/methods.h"
#include "interop/stock_link.h"
#include "interop/worker_service.h"

namespace shoal::interop {
namespace {

struct Services {
  MasterService master;
  WorkerService worker;
};

struct Method {
  std::string_view path;
  Status (*serve)(Services&, const CallPtr&, const rpc::Received&);
  // It reads or plans a graph, which would hold up the thread that serves all connections.
  bool is_slow = false;
};

template <Status (MasterService::*kMethod)(const CallPtr&, const rpc::Received&)>
Status OfMaster(Services& services, const CallPtr& call, const rpc::Received& request) {
  return (services.master.*kMethod)(call, request);
}
template <Status (WorkerService::*kMethod)(const CallPtr&, const rpc::Received&)>
Status OfWorker(Services& services, const CallPtr& call, const rpc::Received& request) {
  return (services.worker.*kMethod)(call, request);
}

// The most frequent first.
constexpr std::array kMethods = {
    Method{method::kRecvTensor, OfWorker<&WorkerService::RecvTensor>},
    Method{method::kRunGraph, OfWorker<&WorkerService::RunGraph>},
    Method{method::kCleanupGraph, OfWorker<&WorkerService::CleanupGraph>},
    Method{method::kRunStep, OfMaster<&MasterService::RunStep>},
    Method{method::kRunCallable, OfMaster<&MasterService::RunCallable>},
    Method{method::kGetStatus, OfWorker<&WorkerService::GetStatus>},
    Method{method::kCreateWorkerSession, OfWorker<&WorkerService::CreateWorkerSession>},
    Method{method::kDeleteWorkerSession, OfWorker<&WorkerService::DeleteWorkerSession>},
    Method{method::kRegisterGraph, OfWorker<&WorkerService::RegisterGraph>, true},
    Method{method::kDeregisterGraph, OfWorker<&WorkerService::DeregisterGraph>},
    Method{method::kCleanupAll, OfWorker<&WorkerService::CleanupAll>},
    Method{method::kMarkRecvFinished, OfWorker<&WorkerService::Acknowledge>},
    Method{method::kLogging, OfWorker<&WorkerService::Acknowledge>},
    Method{method::kCreateSession, OfMaster<&MasterService::CreateSession>, true},
    Method{method::kExtendSession, OfMaster<&MasterService::ExtendSession>, true},
    Method{method::kPartialRunSetup, OfMaster<&MasterService::PartialRunSetup>, true},
    Method{method::kCloseSession, OfMaster<&MasterService::CloseSession>},
    Method{method::kListDevices, OfMaster<&MasterService::ListDevices>},
    Method{method::kReset, OfMaster<&MasterService::Reset>},
    Method{method::kMakeCallable, OfMaster<&MasterService::MakeCallable>, true},
    Method{method::kReleaseCallable, OfMaster<&MasterService::ReleaseCallable>},
};

void Dispatch(const std::shared_ptr<Services>& services, const CallPtr& call,
              rpc::Received request) {
  const auto* method = std::find_if(kMethods.begin(), kMethods.end(),
                                    [&](const Method& m) { return m.path == call->method(); });
  if (method == kMethods.end())
    return Fail(*call, Unimplemented("Shoal does not serve ", call->method()));
  auto serve = [services, call, method](const rpc::Received& bytes) {
    try {
      if (const Status refusal = method->serve(*services, call, bytes); !refusal.ok())
        Fail(*call, refusal);
    } catch (const std::exception&) {
      Fail(*call, CurrentExceptionStatus());
    }
  };
  if (!method->is_slow) return ReadSoon(std::move(request), std::move(serve));
  Schedule([serve = std::move(serve), request = std::move(request)] { serve(request); });
}

class TaskGateway final : public Gateway, public std::enable_shared_from_this<TaskGateway> {
 public:
  std::shared_ptr<StockPeers> stock_peers() const override { return NewStockPeers(exchange_); }

  void Serve(std::shared_ptr<Worker> worker, std::shared_ptr<Master> master) override {
    *state_.Lock() = {std::move(worker), std::move(master)};
  }

  void Accept(Descriptor connection) override {
    rpc::WithRuntime(
        [self = shared_from_this(), caller = std::make_shared<Descriptor>(std::move(connection))](
            const Result<rpc::Runtime*>& runtime) {
          if (!runtime.ok())
            return Log(LogLevel::kError, "closed a connection: ", runtime.status().message());
          self->Adopt(**runtime, *caller);
        });
  }

  void Stop() override { const State stopped = std::exchange(*state_.Lock(), {}); }

 private:
  struct State {
    // Null once it has stopped.
    std::shared_ptr<Worker> worker;
    std::shared_ptr<Master> master;
    std::unique_ptr<rpc::Server> server;
  };

  void Adopt(rpc::Runtime& runtime, const Descriptor& connection) {
    auto state = state_.Lock();
    if (state->worker == nullptr) return;
    if (state->server == nullptr) {
      const std::shared_ptr<Services> services(new Services{
          MasterService(state->master), WorkerService(state->worker, exchange_, runtime)});
      state->server = runtime.NewServer([services](const CallPtr& call, rpc::Received request) {
        Dispatch(services, call, std::move(request));
      });
    }
    // gRPC closes its descriptor itself.
    const int own = fcntl(connection.get(), F_DUPFD_CLOEXEC, 0);
    if (own < 0) return Log(LogLevel::kWarning, "closed a connection: ", ErrorText(errno));
    state->server->Adopt(own);
  }

  const std::shared_ptr<Exchange> exchange_ = std::make_shared<Exchange>();
  Guarded<State> state_;
};

}  // namespace

std::shared_ptr<Gateway> Gateway::Create() { return std::make_shared<TaskGateway>(); }

}  // namespace shoal::interop
