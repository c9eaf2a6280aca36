#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "cluster/call.h"
#include "cluster/worker/worker.h"
#include "plan/placer.h"

namespace shoal {

// One session's ties to the other tasks. A task is first contacted when the session needs it, and
// waited for if it is not up. From then on the session is tied to that one connection, because its
// state on the task ends with it. Thread-safe.
class Contacts : public std::enable_shared_from_this<Contacts> {
 public:
  using Connections = std::vector<std::shared_ptr<Connection>>;
  using Ask =
      std::function<void(size_t index, Connection& task, Connection::OnResponse on_response)>;

  // `cluster` is empty unless the session has brought its own.
  Contacts(std::shared_ptr<Worker> worker, std::shared_ptr<const TaskSet> tasks,
           ClusterSpec cluster)
      : worker_(std::move(worker)), tasks_(std::move(tasks)), cluster_(std::move(cluster)) {}

  // Gives a connection for each of `tasks`. One whose tie has broken fails with kUnavailable while
  // it is away, and with kAborted once it is back.
  void Reach(const std::vector<int>& tasks, const std::shared_ptr<CallChain>& chain,
             std::function<void(Result<Connections>)> done);
  // Lets `ask` send each task a request whose response is a Status, which goes to `answers`.
  static void AskAll(const Connections& tasks, const Ask& ask,
                     const std::shared_ptr<Answers>& answers);
  // Calls `done` when all have answered, one has failed or the chain is cancelled.
  static void AwaitAll(const Connections& tasks, Answers& answers, CallChain& chain,
                       std::function<void(Status)> done);

  Connections All() const;
  // The tasks that have turned out to run stock TensorFlow.
  std::set<int> StockTasks() const;
  StockPeers* stock() const { return worker_->peers().stock(); }
  // How another task can find `task`, which answers us on `connection`.
  PlanRegistration::Peer Describe(int task, const Connection& connection) const;

 private:
  const std::string& AddressOf(int task) const;
  void ReachOne(int task, Peers::Persist persist, Peers::OnConnected done);

  const std::shared_ptr<Worker> worker_;
  const std::shared_ptr<const TaskSet> tasks_;
  const ClusterSpec cluster_;
  Guarded<std::map<int, std::shared_ptr<Connection>>> ties_;
};

// For a session whose tie to `before` has broken, now that `now` answers in its place.
Status SessionEnded(const Connection& before, const Connection& now);

}  // namespace shoal
