#include "cluster/worker/task_step.h"

#include <algorithm>

#include "base/parallel_for.h"
#include "tensor/elements.h"

namespace shoal {

const Connection* InstalledPlan::FindLostPeer() const {
  for (const auto& peer : peers) {
    if (peer->is_lost()) return peer.get();
  }
  return nullptr;
}

bool InstalledPlan::Uses(const Connection& connection) const {
  return std::any_of(peers.begin(), peers.end(),
                     [&](const auto& peer) { return peer.get() == &connection; });
}

Status InstalledPlan::Complete(StockPeers* stock) {
  for (const auto& peer : peers) {
    if (IsStock(*peer)) {
      stock_peers.push_back(peer.get());
    } else if (peer->link().kind() != LinkKind::kInProcess) {
      remote_links.push_back(&peer->link());
    }
  }
  if (!stock_peers.empty()) {
    SHOAL_ASSIGN_OR_RETURN(keyed_routes, stock->Route(*this));
  }
  return OkStatus();
}

TaskStep::TaskStep(StepId id, std::shared_ptr<const InstalledPlan> plan, Options options)
    : Step(plan->executable, options),
      id_(id),
      plan_(std::move(plan)),
      outboxes_(plan_->peers.size()) {}

void TaskStep::OnPeerLost(const Connection& lost) {
  if (plan_->Uses(lost)) Stop(lost.loss());
}

void TaskStep::OnFinished(StepOutcome outcome) {
  const Program& program = plan_->executable->program();
  if (gate_ == nullptr || !program.changes_state) return OnEnded(std::move(outcome));
  if (!outcome.status.ok()) {
    gate_->NoteChange();
    return OnEnded(std::move(outcome));
  }
  // The other tasks' parts go on meanwhile.
  Flush();
  gate_->WhenBackedUp(program.is_backed_up_at_once,
                      [self = std::static_pointer_cast<TaskStep>(shared_from_this()),
                       outcome = std::move(outcome)](const Status& status) mutable {
                        // A task whose backup has no room can still save.
                        const bool may_save = status.code() == Code::kResourceExhausted &&
                                              self->plan_->executable->program().uses_files;
                        if (!may_save) outcome.status = status;
                        self->OnEnded(std::move(outcome));
                      });
}

StepMessageWriter& TaskStep::OutboxFor(uint32_t peer) {
  StepMessageWriter& outbox = outboxes_[peer];
  if (outbox.IsEmpty()) {
    outbox.Begin(id_);
    filled_.push_back(peer);
  }
  return outbox;
}

bool TaskStep::TakeCredit(uint32_t peer, const Tensor& tensor) {
  const int64_t price = Connection::PriceOf(ContentBytes(tensor));
  if (price == 0) return true;
  Connection& connection = *plan_->peers[peer];
  if (!connection.TakeCredit(price)) return false;
  unsent_credit_.emplace_back(&connection, price);
  return true;
}

std::shared_ptr<KeyedEdges> TaskStep::OpenKeyedEdges() {
  const KeyedRoutes* routes = plan_->keyed_routes.get();
  return routes != nullptr ? routes->Open(shared_from_this(), id_) : nullptr;
}

void TaskStep::DiscardOutboxes() {
  for (const uint32_t peer : filled_) outboxes_[peer].Take();
  for (const auto& [connection, price] : unsent_credit_) connection->RefundCredit(price);
  filled_.clear();
  unsent_credit_.clear();
}

void TaskStep::Flush() {
  // A send is a system call or, in one process, the peer's whole part: some microseconds.
  constexpr int64_t kSendsWorthSharing = 16;
  ParallelFor(std::ssize(filled_), kSendsWorthSharing, [&](int64_t begin, int64_t end) {
    for (const uint32_t peer : std::span(filled_).subspan(begin, end - begin))
      plan_->peers[peer]->Send(outboxes_[peer].Take());
  });
  filled_.clear();
  unsent_credit_.clear();
}

}  // namespace shoal
