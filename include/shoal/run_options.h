#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "shoal/graph_def.h"

namespace shoal {

struct SessionOptions {
  // Drops a device type or a colocation that cannot be honoured, instead of failing.
  bool allow_soft_placement = false;
  // Prints each node's device on standard error.
  bool log_device_placement = false;
  // Hides the variables and queues of all other sessions.
  bool isolate_session_state = false;
  // Limits each call; zero means no limit.
  std::chrono::milliseconds operation_timeout{0};
  // If any are given, the session sees only its own task and the tasks that match one.
  std::vector<std::string> device_filters;
  // A node that cannot be placed fails only the steps that need it, rather than the next call too.
  bool place_pruned_graph = false;
  // How many names, from CPU:0 on, each task's processor answers to.
  int num_cpu_devices = 1;
  // The jobs() of a ClusterSpec. If it has tasks, the session uses these, under these names,
  // whatever cluster they were started with. One must be at the session's target, if it has one.
  std::map<std::string, std::map<int, std::string>> cluster;
};

// Asked about twenty times a second, on the thread that waits. Answering true ends the wait, and
// cancels the step behind it, with kCancelled.
using InterruptCheck = std::function<bool()>;

struct RunOptions {
  // Replaces the session's operation_timeout, unless zero.
  std::chrono::milliseconds timeout{0};
  // Fills RunMetadata::step_stats.
  bool trace = false;
  // Fills RunMetadata::partition_graphs.
  bool output_partition_graphs = false;
  InterruptCheck interrupted;
  // With `trace` or `output_partition_graphs`, the step otherwise runs each node by itself. With
  // this, it runs as any other does, and they show the nodes that it was rewritten into.
  bool as_optimized = false;
};

struct OutputStats {
  int slot = 0;
  DType dtype = DType::kInvalid;
  Shape shape;
  int64_t bytes = 0;
};

// One run of a node, or one transfer. A transfer is named "RecvTensor", belongs to the receiving
// device and lasts from the send to the arrival.
struct NodeStats {
  std::string name;
  std::string op;
  // The node's inputs; for a transfer, the tensor that moved.
  std::vector<std::string> inputs;
  // Set for transfers only.
  std::string source_device;
  // Unix time.
  int64_t start_nanos = 0;
  int64_t end_nanos = 0;
  uint32_t thread_id = 0;
  std::vector<OutputStats> outputs;
};

struct DeviceStats {
  std::string device;
  std::vector<NodeStats> nodes;
};

struct RunMetadata {
  std::vector<DeviceStats> step_stats;
  std::vector<GraphDef> partition_graphs;
};

struct DeviceInfo {
  // Such as "/job:ps/replica:0/task:0/device:CPU:0".
  std::string name;
  // Random, and new each time that the task starts.
  uint64_t incarnation = 0;
  // How the session's task reaches it: "direct", "in-process", "shared-memory" or "tcp".
  std::string link;
};

}  // namespace shoal
