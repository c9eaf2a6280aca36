#pragma once

#include <memory>
#include <vector>

#include "cluster/backup_gate.h"
#include "cluster/step_message.h"
#include "cluster/stock_peers.h"
#include "exec/step.h"

namespace shoal {

// One task's part of a plan, with a connection to each of its peers.
struct InstalledPlan {
  // Null if all are live.
  const Connection* FindLostPeer() const;
  bool Uses(const Connection& connection) const;
  // Fills in the fields below `peers`.
  Status Complete(StockPeers* stock);

  std::shared_ptr<Executable> executable;
  std::vector<std::shared_ptr<Connection>> peers;
  // Those of the peers' links that leave the process and can be polled.
  std::vector<Link*> remote_links;
  std::vector<Connection*> stock_peers;
  // Null without stock peers.
  std::shared_ptr<const KeyedRoutes> keyed_routes;
};

// A step whose edges lead to other tasks. Parcels for one peer travel together.
class TaskStep : public Step {
 public:
  TaskStep(StepId id, std::shared_ptr<const InstalledPlan> plan, Options options);

  // Ends the step early, here and wherever this task answers for it.
  virtual void Stop(const Status& cause) { Abort(cause); }
  // Stops the step if it depends on that connection.
  virtual void OnPeerLost(const Connection& lost);
  virtual void OnReport(const Connection& /*from*/, StepReport& /*report*/) {}

  // Call it before Start. The step will then end only when the gate lets its changes pass.
  void set_gate(std::shared_ptr<BackupGate> gate) { gate_ = std::move(gate); }

  StepId id() const { return id_; }
  const InstalledPlan& plan() const { return *plan_; }

 protected:
  // Called exactly once, when the step has finished and nothing holds it back.
  virtual void OnEnded(StepOutcome outcome) = 0;

  StepMessageWriter& OutboxFor(uint32_t peer);
  void DiscardOutboxes();

  bool TakeCredit(uint32_t peer, const Tensor& tensor) override;
  void Ship(uint32_t peer, Parcel parcel) override { OutboxFor(peer).Add(std::move(parcel)); }
  void Flush() override;
  std::shared_ptr<KeyedEdges> OpenKeyedEdges() override;

 private:
  void OnFinished(StepOutcome outcome) final;

  const StepId id_;
  const std::shared_ptr<const InstalledPlan> plan_;
  std::shared_ptr<BackupGate> gate_;
  std::vector<StepMessageWriter> outboxes_;
  std::vector<uint32_t> filled_;
  std::vector<std::pair<Connection*, int64_t>> unsent_credit_;
};

}  // namespace shoal
