#include "cluster/session_plan.h"

#include <algorithm>

namespace shoal {
namespace {

bool UsesQueues(const Partition& partition) {
  for (int id = 0; id < partition.graph.size(); ++id) {
    const std::string_view op = partition.graph[id].op->name;
    if (op.starts_with("QueueEnqueue") || op.starts_with("QueueDequeue") ||
        op.ends_with("AccumulatorTakeGradient"))
      return true;
  }
  return false;
}

}  // namespace

Result<std::shared_ptr<SessionPlan>> SessionPlan::Create(std::vector<Partition> partitions,
                                                         PlanRegistration header,
                                                         TaskSession& own) {
  auto plan = std::make_shared<SessionPlan>();
  plan->header_ = std::move(header);
  plan->tasks_ = partitions[0].peers;
  plan->uses_queues_ = std::any_of(partitions.begin(), partitions.end(), UsesQueues);
  SHOAL_ASSIGN_OR_RETURN(plan->executable_,
                         own.Compile(std::move(partitions[0].graph), plan->tasks_.size()));
  for (const Partition& partition : std::span(partitions).subspan(1)) {
    RemotePart& part = plan->parts_.emplace_back(RemotePart{.graph = ToGraphDef(partition.graph)});
    for (const int peer : std::span(partition.peers).subspan(1)) {
      part.peers.push_back(std::lower_bound(plan->tasks_.begin(), plan->tasks_.end(), peer) -
                           plan->tasks_.begin());
    }
  }
  return plan;
}

std::vector<GraphDef> SessionPlan::PartitionGraphs() const {
  std::vector<GraphDef> graphs;
  if (program().graph.size() != 0) graphs.push_back(ToGraphDef(program().graph));
  for (const RemotePart& part : parts_) graphs.push_back(part.graph);
  return graphs;
}

std::shared_ptr<const InstalledPlan> SessionPlan::installed() const {
  std::shared_ptr<const InstalledPlan> plan = *installed_.Lock();
  return plan != nullptr && plan->FindLostPeer() == nullptr ? plan : nullptr;
}

void SessionPlan::Install(const std::shared_ptr<Contacts>& contacts,
                          const std::shared_ptr<CallChain>& chain, OnInstalled done) {
  contacts->Reach(tasks_, chain,
                  [=, self = shared_from_this(),
                   done = std::move(done)](const Result<Contacts::Connections>& connections) {
                    if (!connections.ok()) return done(connections.status());
                    self->Register(*contacts, *connections, *chain, done);
                  });
}

void SessionPlan::Register(const Contacts& contacts, const Contacts::Connections& connections,
                           CallChain& chain, OnInstalled done) {
  const auto ask = [&](size_t seat, Connection& task, Connection::OnResponse on_response) {
    PlanRegistration registration = header_;
    for (const size_t peer : parts_[seat].peers)
      registration.peers.push_back(contacts.Describe(tasks_[peer], *connections[peer]));
    task.Request(MessageType::kRegisterPlan, task.NewRequestId(), std::move(on_response),
                 registration, parts_[seat].graph);
  };
  auto plan = std::make_shared<InstalledPlan>(InstalledPlan{executable_, connections});
  for (const auto& connection : connections) {
    if (connection->link().kind() != LinkKind::kInProcess)
      plan->remote_links.push_back(&connection->link());
  }
  Contacts::AskAll(connections, chain, ask,
                   [self = shared_from_this(), plan, done = std::move(done)](const Status& status) {
                     if (!status.ok()) return done(status);
                     *self->installed_.Lock() = plan;
                     done(plan);
                   });
}

}  // namespace shoal
