#pragma once

#include <array>
#include <chrono>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "cluster/canonical_step.h"
#include "cluster/master/master_session.h"
#include "ops/builtin_ops.h"
#include "tensorflow/lower/lowering.h"
#include "tensorflow/services/protocol.h"
#include "wire/messages.h"

namespace shoal::interop {

// The session of a stock client, which knows its graph by versions and its tensors by names.
// Thread-safe. Extend, StartPartialRun and MakeCallable keep the calling thread busy.
class StockSession : public std::enable_shared_from_this<StockSession> {
 public:
  struct RunSettings {
    bool trace = false;
    bool as_optimized = false;
    bool wants_partitions = false;
    std::chrono::milliseconds timeout{0};
  };
  struct StepRequest {
    StepNames names;
    RunSettings settings;
    // If not empty, this is a stage of that partial run.
    std::string partial_run;
  };

  StockSession(std::shared_ptr<MasterSession> session, std::chrono::milliseconds timeout)
      : session_(std::move(session)), timeout_(timeout) {}
  ~StockSession() { Close(); }

  // `version` must be what the last Extend returned, or -1 for the first.
  Result<int64_t> Extend(const wire::GraphDef& graph, int64_t version);
  void Run(const CallPtr& call, StepRequest request, std::vector<Tensor> feeds, OnReply on_reply);
  Status StartPartialRun(const CallPtr& call, const StepNames& names, OnReply on_reply);

  Result<int64_t> MakeCallable(StepRequest request);
  Status RunCallable(const CallPtr& call, int64_t handle, std::vector<Tensor> feeds,
                     OnReply on_reply);
  void ReleaseCallable(int64_t handle) { state_.Lock()->callables.erase(handle); }

  // The request is cancelled with `call`, and after `timeout` or else the session's.
  void Submit(const CallPtr& call, ClientRequest request, std::chrono::milliseconds timeout,
              OnReply on_reply);
  void Close() { session_->Close(Cancelled("the session was closed")); }

 private:
  struct Plan {
    uint64_t handle = 0;
    CanonicalStep step;
    std::vector<DType> feed_types;
  };
  struct Graph {
    GraphLowering lowering{BuiltinOps()};
    int64_t version = -1;
    uint64_t num_nodes = 0;
  };
  struct State {
    // Without and with a trace.
    std::array<std::map<StepNames, std::shared_ptr<const Plan>>, 2> plans;
    std::map<int64_t, std::shared_ptr<const StepRequest>> callables;
    int64_t num_callables = 0;
  };

  ClientReply AskNow(ClientRequest request);
  std::shared_ptr<const Plan> FindPlan(const StepRequest& request) const;
  Result<std::shared_ptr<const Plan>> Prepare(const StepRequest& request);
  void RunPlan(const CallPtr& call, std::shared_ptr<const Plan> plan, StepRequest request,
               std::vector<Tensor> feeds, OnReply on_reply);
  // `feeds` are in the plan's order.
  void RunSorted(const CallPtr& call, std::shared_ptr<const Plan> plan, StepRequest request,
                 std::vector<Tensor> feeds, OnReply on_reply);
  void RunStage(const CallPtr& call, const StepRequest& request, std::vector<Tensor> feeds,
                OnReply on_reply);

  const std::shared_ptr<MasterSession> session_;
  const std::chrono::milliseconds timeout_;
  Guarded<Graph> graph_;
  Guarded<State> state_;
};

// Cancels `work`, which may be null, if the caller of `call` gives up.
void CancelWith(rpc::IncomingCall& call, const std::shared_ptr<Call>& work);

}  // namespace shoal::interop
