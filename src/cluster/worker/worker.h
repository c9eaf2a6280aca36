#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <string>
#include <vector>

#include "cluster/peers.h"
#include "cluster/step_totals.h"
#include "cluster/worker/task_session.h"
#include "shoal/cluster_spec.h"

namespace shoal {

// Who a task is, and whom it knows. Fixed when it starts.
struct TaskIdentity {
  ClusterSpec cluster;
  std::string job;
  int index = 0;
  PeerIdentity peer;
  std::string device;
};

class Admission;

// How a task treats the sessions on it.
struct SessionRules {
  bool optimize = true;
  // For the sessions of its own user and of the holders of its token, and for those of guests.
  std::shared_ptr<const FilePolicy> owners_files;
  std::shared_ptr<const FilePolicy> guests_files;
  std::shared_ptr<Admission> admission;
  // Null unless the task has a backup.
  std::shared_ptr<BackupGate> gate;
};

// A cluster that one session has brought along, and a task's name in it.
struct SessionCluster {
  struct Member {
    std::string job;
    int index = 0;
    std::string address;
  };

  // For the master, which is the task at `target`: an address, with or without "grpc://". Fails if
  // `jobs` has tasks but none there, two at one address, or a bad name or address.
  static Result<SessionCluster> ForMasterAt(const std::map<std::string, ClusterSpec::Tasks>& jobs,
                                            std::string_view target);

  ClusterSpec ToSpec() const;

  // None if the session uses the cluster that the tasks were started with.
  std::vector<Member> members;
  std::string job;
  int index = 0;
};
SHOAL_FIELDS(SessionCluster::Member, self.job, self.index, self.address)
SHOAL_FIELDS(SessionCluster, self.members, self.job, self.index)

// From a master: one task's part of a plan.
struct PlanRegistration {
  struct Peer {
    std::string job;
    int index = 0;
    // From the master's cluster spec, for a task that the receiver's does not list.
    std::string address;
    uint64_t incarnation = 0;
  };

  uint64_t session = 0;
  bool is_isolated = false;
  uint32_t plan = 0;
  // The partition's peers after the first, which is the master.
  std::vector<Peer> peers;
  SessionCluster cluster;
  // Of the session's client, as the master has seen it.
  Origin origin;
};
SHOAL_FIELDS(Origin, self.guest_address)
SHOAL_FIELDS(PlanRegistration::Peer, self.job, self.index, self.address, self.incarnation)
SHOAL_FIELDS(PlanRegistration, self.session, self.is_isolated, self.plan, self.peers, self.cluster,
             self.origin)

// The side of a task that holds state and runs partitions, for any master. Thread-safe.
class Worker : public std::enable_shared_from_this<Worker> {
 public:
  Worker(TaskIdentity identity, SessionRules rules, const OpRegistry& ops,
         std::shared_ptr<Peers> peers);

  const TaskIdentity& identity() const { return identity_; }
  const SessionRules& rules() const { return rules_; }
  const OpRegistry& ops() const { return ops_; }
  const std::shared_ptr<StepTotals>& step_totals() const { return step_totals_; }
  Peers& peers() const { return *peers_; }
  // Those that sessions share.
  const std::shared_ptr<ResourceStore>& resources() const { return resources_; }
  std::vector<std::shared_ptr<TaskSession>> Sessions() const;

  // Finds or makes the session's state here. It lasts until it is dropped or `master` is lost.
  std::shared_ptr<TaskSession> OpenSession(uint64_t id, bool is_isolated,
                                           std::shared_ptr<Connection> master,
                                           const SessionCluster& cluster, const Origin& origin);
  void DropSession(uint64_t id, const Status& cause);
  // None means the default container.
  void ClearContainers(const std::vector<std::string>& containers);

  // Fails `message` if it is not one for a worker.
  void OnMessage(Connection& from, MessageType type, Decoder& message);
  void OnLost(const Connection& lost);
  // Fails all steps and frees all state.
  void Stop(const Status& cause);

 private:
  struct State {
    absl::flat_hash_map<uint64_t, std::shared_ptr<TaskSession>> sessions;
    // By their masters, whose registrations may still follow.
    RecentIds dropped;
    Status stopped;
  };

  std::shared_ptr<TaskSession> FindSession(uint64_t id) const;
  void OnStepMessage(Connection& from, Decoder& message);
  void OnRegistration(Connection& from, Decoder& message);
  void Register(const std::shared_ptr<TaskSession>& session, const PlanRegistration& registration,
                GraphDef graph, uint64_t request);
  void ReachPeer(const PlanRegistration::Peer& peer, bool is_renamed, Peers::OnConnected done);
  void DialPeer(const PlanRegistration::Peer& peer, const std::string& task,
                const std::string& address, Peers::OnConnected done);

  const TaskIdentity identity_;
  const SessionRules rules_;
  const OpRegistry& ops_;
  const std::shared_ptr<Peers> peers_;
  const std::shared_ptr<ResourceStore> resources_;
  const std::shared_ptr<StepTotals> step_totals_ = std::make_shared<StepTotals>();
  Guarded<State> state_;
};

}  // namespace shoal
