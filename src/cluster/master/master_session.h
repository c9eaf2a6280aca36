#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <vector>

#include "cluster/client_protocol.h"
#include "cluster/master/partial_step.h"
#include "cluster/master/plan_cache.h"
#include "plan/planner.h"

namespace shoal {

// What a session has besides its options.
struct SessionSetup {
  DefaultPlacement placement = DefaultPlacement::kByState;
  // Its members must have valid names and addresses.
  SessionCluster cluster;
  Origin origin;
};

// A step's feeds, fetches and targets, by name.
struct StepNames {
  auto operator<=>(const StepNames& other) const = default;

  std::vector<std::string> feeds;
  std::vector<std::string> fetches;
  std::vector<std::string> targets;
};

// One session at its master: its graph, its plans and its steps. Thread-safe; steps overlap with
// each other and with everything else. Only Extend and Prepare keep the calling thread busy.
class MasterSession : public std::enable_shared_from_this<MasterSession> {
 public:
  static Result<std::shared_ptr<MasterSession>> Create(std::shared_ptr<Worker> worker,
                                                       const SessionOptions& options,
                                                       const SessionSetup& setup);
  MasterSession(std::shared_ptr<Worker> worker, std::shared_ptr<const TaskSet> tasks,
                const SessionOptions& options, const SessionSetup& setup);

  // Also gives the type of each feed. It waits for an Extend or a Prepare that is under way.
  Result<StepSignature> Resolve(const StepNames& names, std::vector<DType>& feed_types) const;

  // Takes any request but kOpen, kReset and kClose, as MasterChannel::Submit does.
  std::shared_ptr<Call> Submit(ClientRequest request, Runner runner, OnReply on_reply);
  // Clears the containers on every task of the session.
  std::shared_ptr<Call> ClearContainers(std::vector<std::string> containers, OnReply on_reply);
  // Fails every running and later request with `cause`, and frees the session's state on all tasks.
  void Close(const Status& cause);

 private:
  struct Graph {
    Planner planner;
    uint32_t next_plan_id = 0;
  };
  struct State {
    PlanCache plans;
    std::map<uint64_t, std::shared_ptr<PartialStep>> partial_runs;
    // Requests that wait for other tasks, outside any step.
    std::vector<std::weak_ptr<CallChain>> chains;
    Status closed;
  };
  using StartStep = std::function<void(const std::shared_ptr<SessionPlan>&,
                                       std::shared_ptr<const InstalledPlan>, CallChain&)>;

  ClientReply Extend(uint64_t first, std::vector<NodeDef> nodes);
  // Finds or makes the plan. `unsuited`, if given, is one to replace.
  Result<PlanCache::Entry> Prepare(const PlanKey& key, const SessionPlan* unsuited = nullptr);
  Result<std::shared_ptr<SessionPlan>> MakePlan(Graph& graph, const PlanKey& key);
  // Evicts plans until those left have at most `max_nodes`. False if it evicted none.
  bool TrimPlans(size_t max_nodes);
  std::shared_ptr<Call> Run(ClientRequest request, Runner runner, OnReply on_reply);
  std::shared_ptr<Call> StartPartialRun(StepSignature signature, const OnReply& on_reply);
  std::shared_ptr<Call> ContinuePartialRun(ClientRequest request, Runner runner,
                                           const OnReply& on_reply);
  void DropPartialRun(uint64_t handle);
  std::shared_ptr<Call> ListDevices(const OnReply& on_reply);

  std::shared_ptr<MasterStep> MakeStep(const std::shared_ptr<SessionPlan>& plan,
                                       std::shared_ptr<const InstalledPlan> installed, bool trace,
                                       OnReply on_reply, MasterStep::OnFetch on_fetch = nullptr);
  void Launch(const std::shared_ptr<MasterStep>& step, std::vector<Tensor> feeds, Runner runner);
  std::shared_ptr<Call> InstallThen(const std::shared_ptr<SessionPlan>& plan,
                                    const OnReply& on_failure, StartStep start);
  void Install(const std::shared_ptr<SessionPlan>& plan, const std::shared_ptr<CallChain>& chain,
               const OnReply& on_failure, const std::shared_ptr<StartStep>& start);
  std::shared_ptr<CallChain> NewChain();
  std::vector<int> OtherTasks() const;
  void DropRemoteState();

  const uint64_t id_;
  const bool is_isolated_;
  const int num_cpu_devices_;
  const SessionCluster cluster_;
  const Origin origin_;
  const std::shared_ptr<Worker> worker_;
  const std::shared_ptr<const TaskSet> tasks_;
  const std::shared_ptr<Contacts> contacts_;
  const std::shared_ptr<TaskSession> own_;
  std::atomic<uint64_t> next_step_ = 1;
  // Locked before state_, if both are.
  Guarded<std::unique_ptr<Graph>> graph_;
  Guarded<State> state_;
};

}  // namespace shoal
