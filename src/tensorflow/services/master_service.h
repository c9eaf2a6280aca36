#pragma once

#include <map>
#include <memory>
#include <string>

#include "cluster/master/master.h"
#include "shoal/options.h"
#include "tensorflow/services/protocol.h"
#include "tensorflow/services/stock_caller.h"

namespace shoal::interop {

class StockSession;

// tensorflow.MasterService: the sessions of stock clients. The methods take a call's request and
// answer it, sooner or later. Thread-safe.
class MasterService {
 public:
  MasterService(std::shared_ptr<Master> master, StockDialect dialect)
      : master_(std::move(master)), dialect_(dialect) {}

  // A failure that is returned is the call's answer.
  Status CreateSession(const CallerPtr& caller, const CallPtr& call, const rpc::Received& bytes);
  Status ExtendSession(const CallerPtr& caller, const CallPtr& call, const rpc::Received& bytes);
  Status RunStep(const CallerPtr& caller, const CallPtr& call, const rpc::Received& bytes);
  Status PartialRunSetup(const CallerPtr& caller, const CallPtr& call, const rpc::Received& bytes);
  Status CloseSession(const CallPtr& call, const rpc::Received& bytes);
  Status ListDevices(const CallerPtr& caller, const CallPtr& call, const rpc::Received& bytes);
  Status Reset(const CallPtr& call, const rpc::Received& bytes);
  Status MakeCallable(const CallerPtr& caller, const CallPtr& call, const rpc::Received& bytes);
  Status RunCallable(const CallerPtr& caller, const CallPtr& call, const rpc::Received& bytes);
  Status ReleaseCallable(const CallerPtr& caller, const CallPtr& call, const rpc::Received& bytes);

  // Closes the sessions whose clients have left.
  void DropAbandonedSessions();

 private:
  struct Entry {
    std::shared_ptr<StockSession> session;
    bool is_guests = false;
    SessionUsers users;
  };

  // Also admits the request, and counts `caller` among the session's users.
  Result<std::shared_ptr<StockSession>> FindSession(const CallerPtr& caller,
                                                    const std::string& handle,
                                                    int64_t request_id = 0);
  // Asks in a session that lasts for this request alone.
  void AskOnce(const CallPtr& call, SessionOptions options, ClientRequest request,
               OnReply on_reply);

  const std::shared_ptr<Master> master_;
  const StockDialect dialect_;
  RecentRequests recent_{10'000};
  Guarded<std::map<std::string, Entry>> sessions_;
};

}  // namespace shoal::interop
