#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shoal/cluster_spec.h"
#include "shoal/graph.h"
#include "shoal/server.h"
#include "shoal/session.h"
#include "shoal/variable.h"

// Programs in which every process runs the same code as one host of a cluster.
namespace shoal::hosts {

namespace detail {
class Meeting;
class Membership;
}  // namespace detail

// A task of a cluster.
struct Host {
  // "/job:worker/task:1", for Graph::Device.
  std::string device() const;

  bool operator==(const Host& other) const = default;
  bool operator<(const Host& other) const;

  std::string job;
  int task = 0;
};

std::string ToString(const Host& host);

// Tensors and variables on a host. These ignore the enclosing device scopes and colocations.
Output ConstantOn(const Graph& graph, const Host& host, const Input& value,
                  std::string_view name = {});
// Processes that give it the same name share it.
Variable VariableOn(const Graph& graph, const Host& host, const Input& initial_value,
                    const VariableOptions& options = {});
// The host that `tensor` is bound to; none if its device leaves the job or the task open.
std::optional<Host> HostOf(const Output& tensor);
// `tensor`, sent to `host` by each step that uses the result.
Output CopyTo(const Output& tensor, const Host& host, std::string_view name = {});

struct StoredCopy {
  // The copy. A step that computes it also stores it in `variable`.
  Output value;
  // Zeros at first. Reading it needs no other host.
  Variable variable;
};
// The shape of `tensor` must be fully known.
StoredCopy CopyToVariable(const Output& tensor, const Host& host, std::string_view name = {});

// The sum of tensors of one shape, on `host`. Terms that are bound to the same host are added
// there first, so that each host sends one tensor.
Output SumOn(const std::vector<Output>& terms, const Host& host, std::string_view name = {});

struct WaitOptions {
  // Replaces the member's timeout, unless zero.
  std::chrono::milliseconds timeout{0};
  InterruptCheck interrupted;
};

enum class Reduction : uint8_t { kSum, kProduct, kMin, kMax };

// Hosts that wait for one another and exchange tensors. All must make the same calls in the same
// order, from one thread at a time; different groups are independent. Copies share the group.
//
// A call that times out (kDeadlineExceeded), loses a host (kUnavailable), differs between hosts
// (kInvalidArgument) or is interrupted (kCancelled) fails on every host that waits in it, and
// breaks the group: later calls throw the same Error. Hosts can go on in a new group.
class Group {
 public:
  const std::string& name() const;
  // In order of job name and task number.
  const std::vector<Host>& hosts() const;

  // Returns once every host has called it.
  void Barrier(const WaitOptions& options = {}) const;
  // Only `waiter` waits, until every other host has called it. The others tell it and go on.
  void Join(const Host& waiter, const WaitOptions& options = {}) const;

  // These three begin with a barrier.
  // The `value` of `root`. That of the others is ignored, and may be empty.
  Tensor Broadcast(const Tensor& value, const Host& root, const WaitOptions& options = {}) const;
  // On `root`, every host's value in the order of hosts(); elsewhere nothing. Types and shapes may
  // differ.
  std::vector<Tensor> Gather(const Tensor& value, const Host& root,
                             const WaitOptions& options = {}) const;
  // Combines the values element by element, and gives every host the same bits. Each host sends and
  // receives less than twice the value's size.
  Tensor AllReduce(const Tensor& value, Reduction reduction = Reduction::kSum,
                   const WaitOptions& options = {}) const;

  // The hosts that the failure which broke the group names as not arrived.
  std::vector<Host> missing() const;

 private:
  friend class Member;
  explicit Group(std::shared_ptr<detail::Meeting> meeting) : meeting_(std::move(meeting)) {}

  std::shared_ptr<detail::Meeting> meeting_;
};

struct MemberOptions {
  // By default the first host of the job "chief", "master" or "worker", or else the first of all.
  std::optional<Host> master;
  // The tasks that run the program; by default all. Leave out those that only serve.
  std::vector<Host> hosts;
  // Limits each wait of the member and its groups; zero means no limit.
  std::chrono::milliseconds timeout{0};
};

// One host's place in a cluster: it serves that task until it leaves or is destroyed. A process
// may hold several. Thread-safe.
class Member {
 public:
  // Waits for nobody. Throws Error if a host is not in the cluster or the address cannot be bound.
  Member(const ClusterSpec& cluster, const Host& self, const MemberOptions& options = {});
  Member(Member&& other) noexcept;
  Member& operator=(Member&& other) noexcept;
  ~Member();

  const Host& self() const;
  const Host& master() const;
  bool is_master() const { return self() == master(); }
  // In order of job name and task number.
  const std::vector<Host>& hosts() const;
  std::vector<Host> hosts(std::string_view job) const;
  const Server& server() const;

  // The master calls `initialize`, and the others wait until it has. If it throws, they get
  // kAborted. The nth call on one host goes with the nth call on the master, however long ago.
  void Initialize(const std::function<void()>& initialize, const WaitOptions& options = {}) const;
  // A session on this host, once the master has initialised the graph's global variables.
  Session StartSession(const Graph& graph, const SessionOptions& session_options = {},
                       const WaitOptions& options = {}) const;

  // The group of all hosts.
  Group everyone() const;
  // `hosts`, which include this one, meet under `name`. The same name gives the same group again.
  Group MakeGroup(const std::string& name, std::vector<Host> hosts) const;

  // Serves until every host has called it, whatever the member's timeout, and then stops, even if
  // it throws. If everyone() is broken it stops at once.
  void Leave(const WaitOptions& options = {}) const;
  // Stops serving at once. Whoever then waits for this host finds it lost.
  void Stop() const;

 private:
  std::unique_ptr<detail::Membership> state_;
};

}  // namespace shoal::hosts
