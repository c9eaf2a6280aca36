#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <string>

#include "cluster/backup/protocol.h"
#include "cluster/backup/ring.h"
#include "cluster/connection.h"
#include "state/replica/change_reader.h"
#include "state/replica/change_writer.h"

namespace shoal::backup {

// Holds the backups of other ps. It never serves steps from them, so nobody has to be elected. One
// thread deals with the requests, in their order. Thread-safe.
class Holder : public std::enable_shared_from_this<Holder> {
 public:
  // Holds those that the ring gives to `task`.
  static std::shared_ptr<Holder> Start(const Ring& ring, const std::string& task);

  void OnRequest(Connection& from, MessageType type, Decoder& message);
  // The size of each backup, by its owner.
  std::map<std::string, size_t> Bytes() const;
  // Frees the backups.
  void Stop();

 private:
  struct Backup {
    const std::shared_ptr<ResourceStore> store = std::make_shared<ResourceStore>("");
    std::unique_ptr<ChangeWriter> writer = std::make_unique<ChangeWriter>(store);
    // Null unless it is being fetched.
    std::unique_ptr<ChangeReader> reader;
    std::weak_ptr<Connection> connection;
    uint64_t incarnation = 0;
    uint64_t generation = 0;
    int64_t last_batch_nanos = 0;
  };
  struct Request {
    std::shared_ptr<Connection> from;
    MessageType type;
    uint64_t id;
    Opening opening;
    StateChanges changes;
    bool is_incomplete = false;
  };
  struct Inbox {
    std::deque<Request> requests;
    bool has_stopped = false;
  };

  void Serve();
  Answer Handle(const Request& request);
  Answer Open(Backup& backup, const Request& request) const;
  static Answer Fetch(Backup& backup);
  static Status Apply(Backup& backup, const Request& request);
  static void Drop(Backup& backup);

  std::string job_;
  int64_t start_nanos_ = 0;
  // Its keys are fixed. Other threads than its own use only the stores.
  std::map<std::string, Backup> backups_;
  Guarded<Inbox> inbox_;
  std::condition_variable arrived_;
};

}  // namespace shoal::backup
