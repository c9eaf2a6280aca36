#pragma once

#include <memory>
#include <unordered_map>

#include "cluster/worker/worker.h"
#include "tensorflow/services/stock_link.h"

namespace shoal::interop {

// Carries out what a Shoal master asks of a task, by calling a stock server's WorkerService.
// Thread-safe.
class WorkerStandIn : public std::enable_shared_from_this<WorkerStandIn> {
 public:
  explicit WorkerStandIn(StockServer server) : server_(std::move(server)) {}

  // False if the message is not for a worker.
  bool OnMessage(Connection& master, MessageType type, Decoder& message);
  // The link has ended, and with it the master's sessions.
  void Close();

 private:
  using Master = std::shared_ptr<Connection>;
  // Stock's handles, by plan.
  using Graphs = std::unordered_map<uint32_t, std::string>;

  void Register(const Master& master, uint64_t request, const PlanRegistration& registration,
                GraphDef graph);
  void Run(const Master& master, StepId id, StepOrder order);
  void CleanUp(StepId id, std::function<void()> done);
  void DropPlan(uint64_t session, uint32_t plan);
  void DropSession(uint64_t session);
  void ClearContainers(const Master& master, uint64_t request,
                       const std::vector<std::string>& containers);

  const StockServer server_;
  Guarded<std::unordered_map<uint64_t, Graphs>> sessions_;
  // By stock's step id.
  CallSet runs_;
};

}  // namespace shoal::interop
