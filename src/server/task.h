#pragma once

#include <functional>
#include <memory>
#include <string>

#include "cluster/master/master.h"
#include "extras/remote/service.h"
#include "server/metrics_page.h"
#include "server/task_report.h"
#include "shoal/server.h"
#include "tensorflow/services/gateway.h"

namespace shoal {

// A running task without its port: a master and a worker, and the connections that reach them.
class Task final : public Connection::Handler {
 public:
  // Stops whatever owns the task, and calls `port_is_free` before it closes any connection.
  using StopOwner = std::function<void(const std::function<void()>& port_is_free)>;

  // Without `stop_owner`, an administrator cannot stop it. Throws Error if a setting is bad.
  static std::shared_ptr<Task> Start(const ServerDef& def, const ServerOptions& options,
                                     StopOwner stop_owner = nullptr);
  // The task of this process with that incarnation, or null.
  static std::shared_ptr<Task> Find(uint64_t incarnation);
  ~Task() override { Stop(); }

  const PeerIdentity& identity() const { return worker_->identity().peer; }
  Master& master() { return *master_; }
  const std::shared_ptr<Admission>& admission() const { return worker_->rules().admission; }
  void Accept(std::shared_ptr<Link> link, Origin origin) {
    worker_->peers().Accept(std::move(link), std::move(origin));
  }
  void AcceptGrpc(GrpcConnection connection) { gateway_->Accept(std::move(connection)); }
  void Stop();

 private:
  void OnMessage(Connection& from, MessageType type, Decoder& message) override;
  void OnLost(Connection& lost) override;
  void StartBackups(const backup::Ring& ring);
  void StartMetrics(const std::string& host, int port);
  void OnBackupRequest(Connection& from, MessageType type, Decoder& message);
  void OnAdminRequest(Connection& from, MessageType type, Decoder& message);

  StopOwner stop_owner_;
  std::shared_ptr<Worker> worker_;
  std::shared_ptr<Master> master_;
  std::shared_ptr<interop::Gateway> gateway_;
  std::unique_ptr<remote::Service> computations_;
  TaskFacts facts_;
  std::unique_ptr<MetricsPage> metrics_;
};

}  // namespace shoal
