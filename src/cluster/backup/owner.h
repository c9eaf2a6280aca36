#pragma once

#include <functional>
#include <future>
#include <memory>
#include <string>

#include "cluster/backup/protocol.h"
#include "cluster/backup/ring.h"
#include "cluster/backup_gate.h"
#include "cluster/peers.h"
#include "state/replica/change_reader.h"

namespace shoal::backup {

// Fills a ps from its backup, if it has one, and from then on keeps that backup up to date. It has
// a thread, which ends when the gate stops and the task's connections close. Thread-safe.
class Owner : public std::enable_shared_from_this<Owner> {
 public:
  struct Task {
    std::string name;
    std::shared_ptr<ResourceStore> store;
    std::shared_ptr<Peers> peers;
    std::shared_ptr<BackupGate> gate;
    // Called, after the gate has stopped, if another process has taken the task's place.
    std::function<void()> on_replaced;
  };
  struct Report {
    std::string holder;
    BackupMode mode = BackupMode::kOff;
    // "starting", "copying", "protected", "unprotected", "waiting" or "failed".
    std::string_view state = "starting";
    Status cause;
    int64_t nanos_behind = 0;
  };

  Owner(const Ring& ring, Task task);
  void Start();

  void OnLost(const Connection& lost);
  Report Describe() const;

 private:
  void WatchForFreezes();
  void Run();
  // Ends only with the failure of this connection, or of the task.
  Status ServeConnection();
  Status Connect();
  Status Fill(std::chrono::milliseconds age);
  Status SendBatch();
  template <typename... Values>
  std::future<Answer> Ask(MessageType type, const Values&... values);
  void SetState(std::string_view state, const Status& cause = {});

  const std::string job_;
  const Ring::Member holder_;
  const Task task_;
  Guarded<Report> report_;

  // The thread's.
  ChangeReader reader_;
  std::shared_ptr<Connection> connection_;
  uint64_t generation_ = 0;
  bool is_filled_ = false;
  bool was_protected_ = false;
};

}  // namespace shoal::backup
