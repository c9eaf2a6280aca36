#pragma once

#include <map>
#include <memory>
#include <string>

#include "cluster/master.h"
#include "interop/protocol.h"

namespace shoal::interop {

class StockSession;

// tensorflow.MasterService: the sessions of stock clients. The methods take a call's request and
// answer it, sooner or later. Thread-safe.
class MasterService {
 public:
  explicit MasterService(std::shared_ptr<Master> master) : master_(std::move(master)) {}

  // A failure that is returned is the call's answer.
  Status CreateSession(const CallPtr& call, const rpc::Received& bytes);
  Status ExtendSession(const CallPtr& call, const rpc::Received& bytes);
  Status RunStep(const CallPtr& call, const rpc::Received& bytes);
  Status PartialRunSetup(const CallPtr& call, const rpc::Received& bytes);
  Status CloseSession(const CallPtr& call, const rpc::Received& bytes);
  Status ListDevices(const CallPtr& call, const rpc::Received& bytes);
  Status Reset(const CallPtr& call, const rpc::Received& bytes);
  Status MakeCallable(const CallPtr& call, const rpc::Received& bytes);
  Status RunCallable(const CallPtr& call, const rpc::Received& bytes);
  Status ReleaseCallable(const CallPtr& call, const rpc::Received& bytes);

 private:
  // Also admits the request.
  Result<std::shared_ptr<StockSession>> FindSession(const std::string& handle,
                                                    int64_t request_id = 0);
  // Asks in a session that lasts for this request alone.
  void AskOnce(const CallPtr& call, SessionOptions options, ClientRequest request,
               OnReply on_reply);

  const std::shared_ptr<Master> master_;
  RecentRequests recent_{10'000};
  Guarded<std::map<std::string, std::shared_ptr<StockSession>>> sessions_;
};

}  // namespace shoal::interop
