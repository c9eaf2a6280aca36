#include "cluster/master/session_plan.h"

#include <algorithm>

#include "base/threads.h"
#include "graph/graph_size.h"

namespace shoal {
namespace {

bool MovesElements(const Partition& partition) {
  return std::ranges::any_of(partition.graph.nodes,
                             [](const Node& node) { return node.op->moves_elements; });
}

}  // namespace

Result<std::shared_ptr<SessionPlan>> SessionPlan::Create(PlanKey key,
                                                         std::vector<Partition> partitions,
                                                         const std::set<int>& stock_tasks,
                                                         PlanRegistration header,
                                                         TaskSession& own) {
  auto plan = std::make_shared<SessionPlan>();
  plan->key_ = std::move(key);
  plan->header_ = std::move(header);
  for (const Partition& partition : partitions) plan->num_nodes_ += partition.graph.size();
  plan->tasks_ = partitions[0].peers;
  plan->uses_queues_ = std::ranges::any_of(partitions, MovesElements);
  SHOAL_ASSIGN_OR_RETURN(plan->executable_,
                         own.Compile(std::move(partitions[0].graph), plan->tasks_.size()));
  for (const Partition& partition : std::span(partitions).subspan(1)) {
    SHOAL_RETURN_IF_ERROR(plan->parts_charge_.AddWithReserve(HeldBytes(partition.graph), "a plan"));
    RemotePart& part = plan->parts_.emplace_back(RemotePart{
        .graph = ToGraphDef(partition.graph), .is_stock = stock_tasks.contains(partition.task)});
    for (const int peer : std::span(partition.peers).subspan(1)) {
      part.peers.push_back(std::lower_bound(plan->tasks_.begin(), plan->tasks_.end(), peer) -
                           plan->tasks_.begin());
    }
  }
  return plan;
}

// A step holds its plan, so no order for this one can follow the message.
SessionPlan::~SessionPlan() {
  auto state = state_.Lock();
  if (!state->is_evicted || state->holders.empty()) return;
  // The last owner may hold a lock, under which nothing can be sent.
  Schedule([holders = std::move(state->holders), session = header_.session, plan = id()] {
    for (const std::weak_ptr<Connection>& holder : holders) {
      if (const auto task = holder.lock()) task->Send(FrameOf(DropPlanMessage{session, plan}));
    }
  });
}

std::vector<GraphDef> SessionPlan::PartitionGraphs() const {
  std::vector<GraphDef> graphs;
  if (program().graph.size() != 0) graphs.push_back(ToGraphDef(program().graph));
  for (const RemotePart& part : parts_) graphs.push_back(part.graph);
  return graphs;
}

std::shared_ptr<const InstalledPlan> SessionPlan::installed() const {
  std::shared_ptr<const InstalledPlan> plan = state_.Lock()->installed;
  return plan != nullptr && plan->FindLostPeer() == nullptr ? plan : nullptr;
}

bool SessionPlan::Suits(const Contacts::Connections& connections) const {
  return std::equal(parts_.begin(), parts_.end(), connections.begin(),
                    [](const RemotePart& part, const std::shared_ptr<Connection>& task) {
                      return part.is_stock == IsStock(*task);
                    });
}

void SessionPlan::Install(const Contacts& contacts, const Contacts::Connections& connections,
                          CallChain& chain, OnInstalled done) {
  auto plan = std::make_shared<InstalledPlan>(InstalledPlan{executable_, connections});
  if (const Status completed = plan->Complete(contacts.stock()); !completed.ok())
    return done(completed);
  const auto fresh = std::make_shared<Answers>();
  const std::shared_ptr<Answers> answers = [&] {
    auto state = state_.Lock();
    if (state->pending == nullptr) state->pending = fresh;
    return state->pending;
  }();
  if (answers == fresh) Register(contacts, plan, answers);
  Contacts::AwaitAll(connections, *answers, chain,
                     [plan, done = std::move(done)](const Status& status) {
                       status.ok() ? done(plan) : done(status);
                     });
}

void SessionPlan::Register(const Contacts& contacts,
                           const std::shared_ptr<const InstalledPlan>& plan,
                           const std::shared_ptr<Answers>& answers) {
  const Contacts::Connections& connections = plan->peers;
  state_.Lock()->holders.assign(connections.begin(), connections.end());
  const auto ask = [&](size_t seat, Connection& task, Connection::OnResponse on_response) {
    PlanRegistration registration = header_;
    for (const size_t peer : parts_[seat].peers)
      registration.peers.push_back(contacts.Describe(tasks_[peer], *connections[peer]));
    if (!registration.cluster.members.empty()) {
      const PlanRegistration::Peer addressee = contacts.Describe(tasks_[seat], task);
      registration.cluster.job = addressee.job;
      registration.cluster.index = addressee.index;
    }
    task.Request(MessageType::kRegisterPlan, task.NewRequestId(), std::move(on_response),
                 registration, parts_[seat].graph);
  };
  const auto conclude = [self = shared_from_this(), plan](const Status& status) {
    auto state = self->state_.Lock();
    state->pending = nullptr;
    if (status.ok()) state->installed = plan;
  };
  answers->Feed(std::make_shared<Barrier>(std::vector<std::string>(connections.size()), conclude));
  try {
    Contacts::AskAll(connections, ask, answers);
  } catch (const std::exception&) {
    // Some task was never asked, so all who join would wait for ever.
    answers->Add(0, CurrentExceptionStatus());
  }
}

}  // namespace shoal
