#include "cluster/worker/worker.h"

#include <set>

#include "base/threads.h"
#include "cluster/call.h"
#include "exec/function_compiler.h"
#include "graph/device_name.h"
#include "net/admission.h"

namespace shoal {

Result<SessionCluster> SessionCluster::ForMasterAt(
    const std::map<std::string, ClusterSpec::Tasks>& jobs, std::string_view target) try {
  SessionCluster cluster;
  ClusterSpec checked;
  std::set<std::string_view> addresses;
  for (const auto& [job, tasks] : jobs) {
    for (const auto& [index, address] : tasks) {
      checked.SetTask(job, index, address);
      if (!addresses.insert(address).second) {
        return InvalidArgument("the session's cluster lists ", address, " twice");
      }
      cluster.members.push_back({job, index, address});
      if (target != address && target != "grpc://" + address) continue;
      cluster.job = job;
      cluster.index = index;
    }
  }
  if (cluster.members.empty() || !cluster.job.empty()) return cluster;
  return InvalidArgument("the session's cluster_def has no task at its target '", target, "'");
} catch (const Error& error) {
  return error.status().Prefixed("bad cluster for the session: ");
}

ClusterSpec SessionCluster::ToSpec() const {
  ClusterSpec spec;
  for (const Member& member : members) spec.SetTask(member.job, member.index, member.address);
  return spec;
}

Worker::Worker(TaskIdentity identity, SessionRules rules, const OpRegistry& ops,
               std::shared_ptr<Peers> peers)
    : identity_(std::move(identity)),
      rules_(std::move(rules)),
      ops_(ops),
      peers_(std::move(peers)),
      resources_(std::make_shared<ResourceStore>(identity_.device)) {}

std::shared_ptr<TaskSession> Worker::OpenSession(uint64_t id, bool is_isolated,
                                                 std::shared_ptr<Connection> master,
                                                 const SessionCluster& cluster,
                                                 const Origin& origin) {
  if (std::shared_ptr<TaskSession> known = FindSession(id)) return known;
  const bool is_renamed = !cluster.members.empty();
  const std::string task = is_renamed ? TaskName(cluster.job, cluster.index) : identity_.peer.task;
  const std::string device =
      is_renamed ? CpuDeviceName(cluster.job, cluster.index) : identity_.device;
  const auto own = std::make_shared<ResourceStore>(device);
  const TaskScope scope{.task = task,
                        .device = device,
                        .default_container = identity_.job,
                        .shared = is_isolated ? own : resources_,
                        .session = own,
                        .files = origin.is_guest() ? rules_.guests_files : rules_.owners_files,
                        .compile_function = FunctionCompilerFor(ops_, rules_.optimize),
                        .optimizes = rules_.optimize};
  auto session =
      std::make_shared<TaskSession>(std::make_shared<TaskScope>(scope), std::move(master),
                                    is_isolated ? nullptr : rules_.gate, step_totals_);
  const Status stopped = [&]() -> Status {
    SHOAL_RETURN_IF_ERROR(session->ChargeMemory());
    auto state = state_.Lock();
    if (state->dropped.Contains(id)) return Cancelled("the session was closed");
    if (state->stopped.ok()) state->sessions.emplace(id, session);
    return state->stopped;
  }();
  if (!stopped.ok()) session->Close(stopped);
  return session;
}

std::shared_ptr<TaskSession> Worker::FindSession(uint64_t id) const {
  const auto state = state_.Lock();
  const auto found = state->sessions.find(id);
  return found == state->sessions.end() ? nullptr : found->second;
}

std::vector<std::shared_ptr<TaskSession>> Worker::Sessions() const {
  std::vector<std::shared_ptr<TaskSession>> all;
  const auto state = state_.Lock();
  for (const auto& [id, session] : state->sessions) all.push_back(session);
  return all;
}

void Worker::DropSession(uint64_t id, const Status& cause) {
  const auto dropped = state_.Lock()->sessions.extract(id);
  if (!dropped.empty()) dropped.mapped()->Close(cause);
}

void Worker::ClearContainers(const std::vector<std::string>& containers) {
  if (containers.empty()) resources_->ClearContainer(identity_.job);
  for (const std::string& container : containers)
    resources_->ClearContainer(container.empty() ? identity_.job : container);
  if (rules_.gate != nullptr) rules_.gate->NoteChange();
}

void Worker::OnMessage(Connection& from, MessageType type, Decoder& message) {
  const auto owned_session = [&](uint64_t id) {
    const std::shared_ptr<TaskSession> session = message.ok() ? FindSession(id) : nullptr;
    return session != nullptr && session->master().get() == &from ? session : nullptr;
  };
  switch (type) {
    case MessageType::kStep:
      return OnStepMessage(from, message);
    case MessageType::kRegisterPlan:
      return OnRegistration(from, message);
    case MessageType::kAbortStep: {
      const auto [id] = message.Read<AbortStepMessage>();
      if (const auto session = owned_session(id.session)) session->AbortStep(id.step);
      return;
    }
    case MessageType::kStopWaiting: {
      const auto [id] = message.Read<StopWaitingMessage>();
      if (const auto session = owned_session(id.session)) session->StopWaiting(id.step);
      return;
    }
    case MessageType::kDropSession: {
      const auto [id] = message.Read<DropSessionMessage>();
      state_.Lock()->dropped.Add(id);
      if (owned_session(id) != nullptr) DropSession(id, Cancelled("the session was closed"));
      return;
    }
    case MessageType::kDropPlan: {
      const auto [id, plan] = message.Read<DropPlanMessage>();
      if (const auto session = owned_session(id)) session->DropPlan(plan);
      return;
    }
    case MessageType::kClearContainers: {
      const auto request = message.Read<uint64_t>();
      const auto [containers] = message.Read<ClearContainersRequest>();
      if (!message.ok()) return;
      ClearContainers(containers);
      return from.Respond(request, OkStatus());
    }
    default:
      message.Fail();
  }
}

void Worker::OnStepMessage(Connection& from, Decoder& message) {
  StepMessage step = StepMessage::Read(message, from);
  if (!message.ok()) return;
  if (const std::shared_ptr<TaskSession> session = FindSession(step.id.session)) {
    session->Receive(from, std::move(step));
  } else if (step.order) {
    TaskSession::Refuse(from, step, Aborted(identity_.peer.task, " no longer has this session"));
  }
}

void Worker::OnRegistration(Connection& from, Decoder& message) {
  // Compiling more than this would keep the thread that reads the links away for too long.
  constexpr size_t kMaxInlineNodes = 200;
  const auto request = message.Read<uint64_t>();
  auto registration = message.Read<PlanRegistration>();
  Result<GraphDef> read = message.ReadWithinLimit<GraphDef>();
  if (!message.ok()) return;
  if (!read.ok())
    return from.Respond(request, read.status().Prefixed(StrCat("on ", identity_.peer.task, ": ")));
  GraphDef graph = *std::move(read);
  // A master that this task trusts may be acting for a guest.
  const Origin& origin = from.origin().is_guest() ? from.origin() : registration.origin;
  auto session = OpenSession(registration.session, registration.is_isolated,
                             from.shared_from_this(), registration.cluster, origin);
  if (session->master().get() != &from) return message.Fail();
  // A guest that brings its own cluster chooses whom the master calls, so the master's standing
  // here must not let it in.
  const bool needs_admission =
      registration.origin.is_guest() && !registration.cluster.members.empty();
  if (!needs_admission && graph.nodes.size() <= kMaxInlineNodes)
    return Register(session, registration, std::move(graph), request);
  auto later = [self = shared_from_this(), session, registration, graph = std::move(graph),
                request]() mutable {
    self->Register(session, registration, std::move(graph), request);
  };
  if (!needs_admission) return Schedule(std::move(later));
  rules_.admission->CheckRelayed(
      registration.origin, [session, request, task = identity_.peer.task,
                            later = std::move(later)](const Result<Origin>& verdict) mutable {
        if (verdict.ok()) return Schedule(std::move(later));
        session->master()->Respond(request, verdict.status().Prefixed(StrCat("on ", task, ": ")));
      });
}

// Answers once the partition is compiled and connected to all its peers, so that steps never wait.
void Worker::Register(const std::shared_ptr<TaskSession>& session,
                      const PlanRegistration& registration, GraphDef graph, uint64_t request) {
  const auto plan = std::make_shared<InstalledPlan>();
  plan->peers.resize(registration.peers.size() + 1);
  plan->peers[0] = session->master();
  const Status compiled = [&] {
    ImportedGraph imported(ops_);
    SHOAL_RETURN_IF_ERROR(imported.Extend(std::move(graph.nodes)));
    SHOAL_ASSIGN_OR_RETURN(plan->executable,
                           session->Compile(std::move(imported.dataflow()), plan->peers.size()));
    return OkStatus();
  }();
  const std::string where = StrCat("on ", identity_.peer.task, ": ");
  if (!compiled.ok()) return session->master()->Respond(request, compiled.Prefixed(where));

  const auto barrier =
      std::make_shared<Barrier>(std::vector<std::string>(registration.peers.size()),
                                [=, peers = peers_, id = registration.plan](Status status) {
                                  if (status.ok()) status = plan->Complete(peers->stock());
                                  if (status.ok()) session->Install(id, plan);
                                  session->master()->Respond(request, status.Prefixed(where));
                                });
  for (size_t i = 0; i < registration.peers.size(); ++i) {
    ReachPeer(registration.peers[i], !registration.cluster.members.empty(),
              [=](const Result<std::shared_ptr<Connection>>& connection) {
                if (connection.ok()) plan->peers[i + 1] = *connection;
                barrier->Answer(i, connection.status());
              });
  }
  barrier->Seal();
}

void Worker::ReachPeer(const PlanRegistration::Peer& peer, bool is_renamed,
                       Peers::OnConnected done) {
  if (std::shared_ptr<Connection> known = peers_->Find(peer.incarnation))
    return done(std::move(known));
  // In a cluster of the session's own, a task answers under another name.
  if (is_renamed) return DialPeer(peer, "", peer.address, std::move(done));
  const std::string task = TaskName(peer.job, peer.index);
  const std::string* listed = identity_.cluster.FindAddress(peer.job, peer.index);
  if (listed == nullptr || *listed == peer.address)
    return DialPeer(peer, task, peer.address, std::move(done));
  // Our own spec knows best how to get there from here, unless the task has moved since.
  DialPeer(peer, task, *listed,
           [self = shared_from_this(), peer, task,
            done = std::move(done)](Result<std::shared_ptr<Connection>> connection) {
             if (connection.ok()) return done(std::move(connection));
             self->DialPeer(peer, task, peer.address, done);
           });
}

void Worker::DialPeer(const PlanRegistration::Peer& peer, const std::string& task,
                      const std::string& address, Peers::OnConnected done) {
  const auto check = [incarnation = peer.incarnation,
                      done = std::move(done)](Result<std::shared_ptr<Connection>> connection) {
    if (connection.ok() && (*connection)->peer().incarnation != incarnation) {
      return done(Aborted((*connection)->peer().task,
                          " is not the process that the session's master knows; "
                          "it has restarted, or the cluster specs differ"));
    }
    done(std::move(connection));
  };
  peers_->Connect(task, address, nullptr, check);
}

void Worker::OnLost(const Connection& lost) {
  const auto sessions = state_.Lock()->sessions;
  for (const auto& [id, session] : sessions) session->DoomUsersOf(lost);
  for (const auto& [id, session] : sessions) {
    if (session->master().get() == &lost) {
      DropSession(id, lost.loss());
    } else {
      session->OnPeerLost(lost);
    }
  }
}

void Worker::Stop(const Status& cause) {
  decltype(State::sessions) sessions;
  {
    auto state = state_.Lock();
    state->stopped = cause;
    sessions = state->sessions;
  }
  for (const auto& [id, session] : sessions) DropSession(id, cause);
  resources_->ClearAll();
}

}  // namespace shoal
