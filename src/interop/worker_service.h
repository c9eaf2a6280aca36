#pragma once

#include <map>
#include <memory>
#include <string>

#include "cluster/worker.h"
#include "interop/exchange.h"
#include "interop/protocol.h"
#include "interop/stub.h"

namespace shoal::interop {

class CreateWorkerSessionRequest;
class RegisterGraphRequest;
class RunGraphRequest;
class StockGraph;

// tensorflow.WorkerService: runs the partitions of stock masters, and gives stock tasks the tensors
// that they pull. The methods take a call's request and answer it, sooner or later. Thread-safe.
class WorkerService {
 public:
  WorkerService(std::shared_ptr<Worker> worker, std::shared_ptr<Exchange> exchange,
                rpc::Runtime& runtime)
      : worker_(std::move(worker)), exchange_(std::move(exchange)), runtime_(runtime) {}

  // A failure that is returned is the call's answer.
  Status GetStatus(const CallPtr& call, const rpc::Received& bytes);
  Status CreateWorkerSession(const CallPtr& call, const rpc::Received& bytes);
  Status DeleteWorkerSession(const CallPtr& call, const rpc::Received& bytes);
  Status RegisterGraph(const CallPtr& call, const rpc::Received& bytes);
  Status DeregisterGraph(const CallPtr& call, const rpc::Received& bytes);
  Status RunGraph(const CallPtr& call, const rpc::Received& bytes);
  Status CleanupGraph(const CallPtr& call, const rpc::Received& bytes);
  Status CleanupAll(const CallPtr& call, const rpc::Received& bytes);
  Status RecvTensor(const CallPtr& call, const rpc::Received& bytes);
  // For MarkRecvFinished and Logging: no response is kept, and transfers are in a step's own trace.
  Status Acknowledge(const CallPtr& call, const rpc::Received& bytes);

 private:
  struct Session;
  struct State {
    // The default session, for masters that create none, has no handle.
    std::map<std::string, std::shared_ptr<Session>> sessions;
    // By address and incarnation, so that a task that has restarted gets a new connection.
    std::map<std::pair<std::string, uint64_t>, std::weak_ptr<Stub>> stubs;
  };

  Status OpenSession(const CreateWorkerSessionRequest& request);
  void DropSession(const std::string& handle, const Status& cause);
  Result<std::shared_ptr<Session>> FindSession(const std::string& handle, bool was_created);
  Result<std::shared_ptr<StockGraph>> Compile(Session& session,
                                              const RegisterGraphRequest& request);
  Result<std::shared_ptr<Stub>> StubFor(const Session& session, const std::string& device,
                                        uint64_t incarnation);
  Status Run(const CallPtr& call, const RunGraphRequest& request, std::vector<NamedValue> feeds);

  const std::shared_ptr<Worker> worker_;
  const std::shared_ptr<Exchange> exchange_;
  rpc::Runtime& runtime_;
  RecentRequests recent_{100'000};
  Guarded<State> state_;
};

}  // namespace shoal::interop
