#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "cluster/call.h"
#include "cluster/codec.h"
#include "exec/step.h"
#include "plan/prune.h"

namespace shoal {

// What a client asks of its session's master. Each kind lists the fields that it uses.
struct ClientRequest {
  enum class Kind : uint8_t {
    // options, target; the reply has the timeout that holds.
    kOpen,
    // nodes, and in `handle` the id of the first. Those that the master has already are skipped.
    kExtend,
    // signature, verbatim; the reply has a plan's handle.
    kPrepare,
    // handle, feeds, trace, wants_partitions; the reply has the fetches and the metadata.
    kRun,
    // signature; the reply has a partial run's handle.
    kStartPartialRun,
    // handle, feeds, and in `signature` which they are and what to fetch.
    kContinuePartialRun,
    // handle.
    kDropPartialRun,
    kListDevices,
    // containers.
    kReset,
    kClose,
  };

  Kind kind = Kind::kClose;
  uint64_t handle = 0;
  std::vector<Tensor> feeds;
  bool trace = false;
  bool wants_partitions = false;
  bool verbatim = false;
  StepSignature signature;
  std::vector<NodeDef> nodes;
  SessionOptions options;
  std::vector<std::string> containers;
  // The address by which the client knows the master; empty for a private task.
  std::string target;
};

struct ClientReply {
  Status status;
  uint64_t handle = 0;
  std::vector<Tensor> fetches;
  RunMetadata metadata;
  std::vector<DeviceInfo> devices;
  std::chrono::milliseconds timeout{0};
  // After kExtend, even a failed one: how many nodes the master has.
  uint64_t num_nodes = 0;
  // After kRun: the step did not start, because its plan has been evicted and must be prepared
  // again. `fetches` then gives the feeds back.
  bool needs_plan = false;
};

SHOAL_FIELDS(StepSignature, self.feeds, self.fetches, self.targets)
SHOAL_FIELDS(ClientRequest, self.kind, self.handle, self.feeds, self.trace, self.wants_partitions,
             self.verbatim, self.signature, self.nodes, self.options, self.containers, self.target)
SHOAL_FIELDS(ClientReply, self.status, self.handle, self.fetches, self.metadata, self.devices,
             self.timeout, self.num_nodes, self.needs_plan)

using OnReply = std::function<void(ClientReply)>;

// One session's way to its master, in this process or another. Thread-safe.
class MasterChannel {
 public:
  virtual ~MasterChannel() = default;
  // `on_reply` is called exactly once, on any thread, and must not wait. The result may be null if
  // the request cannot take long. Destroying the channel closes the session.
  virtual std::shared_ptr<Call> Submit(ClientRequest request, Runner runner, OnReply on_reply) = 0;
};

}  // namespace shoal
