#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <string>

#include "base/guarded.h"
#include "cluster/worker/worker.h"
#include "shoal/_wire/config.pb.h"
#include "tensorflow/services/tensor_io.h"

// The conventions that both services, and their callers, share.
namespace shoal::interop {

using CallPtr = std::shared_ptr<rpc::IncomingCall>;

// Sixteen digits.
std::string Hex(uint64_t number);

// A failure's text as stock expects it: valid UTF-8, short enough for gRPC's metadata, and with the
// tag from which a client learns the node.
std::string ToStockText(const Status& failure);
Status FromStock(int code, std::string text);

void Fail(rpc::IncomingCall& call, const Status& failure);
void Respond(rpc::IncomingCall& call, const Message& response, TensorField field = {},
             std::vector<NamedValue> values = {});

// For the responses that can carry a failure themselves, which stock then does not retry.
template <typename Response>
void FailInBody(rpc::IncomingCall& call, const Status& failure, bool in_body) {
  if (!in_body) return Fail(call, failure);
  Response response;
  response.set_status_code(static_cast<int>(failure.code()));
  response.set_status_error_message(ToStockText(failure));
  Respond(call, response);
}

// Never 0, and never the same twice.
int64_t NewRequestId();

// Refuses a request that has been sent before, so that no step runs twice. Thread-safe.
class RecentRequests {
 public:
  explicit RecentRequests(size_t capacity) : capacity_(capacity) {}
  // Fails with kAborted if `id` is among the latest. 0 always passes.
  Status Admit(int64_t id);

 private:
  struct State {
    absl::flat_hash_set<int64_t> ids;
    std::deque<int64_t> oldest_first;
  };

  const size_t capacity_;
  Guarded<State> state_;
};

void DescribeDevice(const std::string& name, uint64_t incarnation, wire::DeviceAttributes& device);

// The members only. Fails on a bad name or address, and on an address that is listed twice.
Result<SessionCluster> ReadCluster(const wire::ClusterDef& def);
void WriteCluster(const SessionCluster& cluster, wire::ClusterDef& def);

}  // namespace shoal::interop
