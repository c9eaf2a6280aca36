#pragma once

#include <map>
#include <memory>
#include <string>

#include "cluster/worker/worker.h"
#include "shoal/options.h"
#include "tensorflow/services/exchange.h"
#include "tensorflow/services/protocol.h"
#include "tensorflow/services/stock_caller.h"
#include "tensorflow/services/stub.h"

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
                rpc::Runtime& runtime, ClientOptions options)
      : worker_(std::move(worker)),
        exchange_(std::move(exchange)),
        runtime_(runtime),
        options_(std::move(options)) {}

  // A failure that is returned is the call's answer.
  Status GetStatus(const CallPtr& call, const rpc::Received& bytes);
  Status CreateWorkerSession(const CallerPtr& caller, const CallPtr& call,
                             const rpc::Received& bytes);
  Status DeleteWorkerSession(const CallerPtr& caller, const CallPtr& call,
                             const rpc::Received& bytes);
  Status RegisterGraph(const CallerPtr& caller, const CallPtr& call, const rpc::Received& bytes);
  Status DeregisterGraph(const CallerPtr& caller, const CallPtr& call, const rpc::Received& bytes);
  Status RunGraph(const CallerPtr& caller, const CallPtr& call, const rpc::Received& bytes);
  Status CleanupGraph(const CallPtr& call, const rpc::Received& bytes);
  Status CleanupAll(const CallPtr& call, const rpc::Received& bytes);
  Status RecvTensor(const CallPtr& call, const rpc::Received& bytes);
  // For MarkRecvFinished and Logging: no response is kept, and transfers are in a step's own trace.
  Status Acknowledge(const CallPtr& call, const rpc::Received& bytes);

  // Drops the sessions whose masters have left.
  void DropAbandonedSessions();

 private:
  struct Session;
  // Masters tell their handles to every task, so the sessions of guests are kept apart from the
  // owner's, whose graphs may use any file.
  struct SessionKey {
    auto operator<=>(const SessionKey& other) const = default;

    // The default session, for masters that create none, has no handle.
    std::string handle;
    bool is_guests = false;
  };
  struct State {
    std::map<SessionKey, std::shared_ptr<Session>> sessions;
    // By address and incarnation, so that a task that has restarted gets a new connection.
    std::map<std::pair<std::string, uint64_t>, std::weak_ptr<Stub>> stubs;
  };

  Status OpenSession(const CallerPtr& caller, const CreateWorkerSessionRequest& request);
  void DropSession(const SessionKey& key, const Status& cause);
  // Also counts `caller` among the session's users.
  Result<std::shared_ptr<Session>> FindSession(const CallerPtr& caller, const std::string& handle,
                                               bool was_created);
  Result<std::shared_ptr<StockGraph>> Compile(Session& session,
                                              const RegisterGraphRequest& request);
  Result<std::shared_ptr<Stub>> StubFor(const Session& session, const std::string& device,
                                        uint64_t incarnation);
  Status Run(const CallerPtr& caller, const CallPtr& call, const RunGraphRequest& request,
             std::vector<NamedValue> feeds);

  const std::shared_ptr<Worker> worker_;
  const std::shared_ptr<Exchange> exchange_;
  rpc::Runtime& runtime_;
  const ClientOptions options_;
  RecentRequests recent_{100'000};
  Guarded<State> state_;
};

}  // namespace shoal::interop
