#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "base/memory_limit.h"
#include "cluster/master/contacts.h"
#include "plan/partition.h"
#include "plan/prune.h"

namespace shoal {

// What a plan computes.
struct PlanKey {
  auto operator<=>(const PlanKey& other) const = default;

  StepSignature signature;
  // Whether every node stays a node of its own.
  bool verbatim = false;
};

// One signature's partitions, as the session's master keeps them. Thread-safe.
class SessionPlan : public std::enable_shared_from_this<SessionPlan> {
 public:
  using OnInstalled = std::function<void(Result<std::shared_ptr<const InstalledPlan>>)>;

  // Compiles the first partition, which is the master's own. `header` has no peers yet.
  // `stock_tasks` are those that the planner took to run stock TensorFlow.
  static Result<std::shared_ptr<SessionPlan>> Create(PlanKey key, std::vector<Partition> partitions,
                                                     const std::set<int>& stock_tasks,
                                                     PlanRegistration header, TaskSession& own);
  ~SessionPlan();

  // What its tasks know it by.
  uint32_t id() const { return header_.plan; }
  const PlanKey& key() const { return key_; }
  // On all tasks together, and never zero.
  size_t num_nodes() const { return num_nodes_; }
  const Program& program() const { return executable_->program(); }
  // Whether a step moves elements that would be lost, or repeated, if it failed afterwards.
  bool uses_queues() const { return uses_queues_; }
  // The other tasks, by seat.
  const std::vector<int>& tasks() const { return tasks_; }
  const std::string& DeviceAt(size_t seat) const { return parts_[seat].graph.nodes[0].device; }
  // Of the tasks that have nodes.
  std::vector<GraphDef> PartitionGraphs() const;

  // Null unless every task has its part and is still connected.
  std::shared_ptr<const InstalledPlan> installed() const;
  // Whether it was made for the kinds of task that answer on `connections`.
  bool Suits(const Contacts::Connections& connections) const;
  // Gives each of its tasks its part, or joins a call that is doing so: a caller who retries
  // after each timeout must not bury a slow task under copies. Cancelling ends only the wait.
  void Install(const Contacts& contacts, const Contacts::Connections& connections, CallChain& chain,
               OnInstalled done);
  // After a link between two of its tasks broke, installing again makes them reconnect.
  void Uninstall() { state_.Lock()->installed = nullptr; }
  // Has the tasks drop their parts with this object, rather than with the session.
  void DropFromTasksWhenUnused() { state_.Lock()->is_evicted = true; }

 private:
  struct RemotePart {
    // Seats, without the master.
    std::vector<size_t> peers;
    GraphDef graph;
    bool is_stock = false;
  };

  struct State {
    std::shared_ptr<const InstalledPlan> installed;
    // Null unless the parts are on their way.
    std::shared_ptr<Answers> pending;
    // Where the parts were last sent.
    std::vector<std::weak_ptr<Connection>> holders;
    bool is_evicted = false;
  };

  void Register(const Contacts& contacts, const std::shared_ptr<const InstalledPlan>& plan,
                const std::shared_ptr<Answers>& answers);

  PlanKey key_;
  PlanRegistration header_;
  std::shared_ptr<Executable> executable_;
  bool uses_queues_ = false;
  // By seat.
  std::vector<int> tasks_;
  std::vector<RemotePart> parts_;
  MemoryCharge parts_charge_;
  size_t num_nodes_ = 1;
  Guarded<State> state_;
};

}  // namespace shoal
