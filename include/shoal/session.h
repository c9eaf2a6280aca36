#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "shoal/graph.h"
#include "shoal/options.h"
#include "shoal/run_options.h"
#include "shoal/tensor.h"

namespace shoal {

using Feeds = std::vector<std::pair<Output, Tensor>>;

namespace detail {
class SessionState;
struct CallableState;
struct PartialRunState;
}  // namespace detail

// A step whose feeds, fetches and targets are fixed: the cheapest way to run it many times.
// Thread-safe.
class Callable {
 public:
  // `feeds` and the result are in the order given to Session::MakeCallable.
  std::vector<Tensor> Run(std::vector<Tensor> feeds = {}, const RunOptions& options = {},
                          RunMetadata* metadata = nullptr) const;

 private:
  friend class Session;
  std::shared_ptr<detail::CallableState> state_;
};

// One step that takes its feeds and gives its fetches in stages. It ends when all of them have been
// used, or is cancelled when its last handle goes.
class PartialRun {
 public:
  // Fails with kInvalidArgument, leaving the step as it was, if a feed or fetch was not declared
  // or was used before, or if a fetch needs a feed that has not been given.
  std::vector<Tensor> Run(const std::vector<Output>& fetches, const Feeds& feeds = {},
                          const InterruptCheck& interrupted = {}) const;

 private:
  friend class Session;
  std::shared_ptr<detail::PartialRunState> state_;
};

// Runs steps of a graph, which may go on growing. Steps may overlap, from any number of threads.
// Every failure is thrown as an Error, and leaves the session usable.
//
// A fetched tensor never changes afterwards; it may share its elements, so Copy() it before
// writing unless it IsExclusive().
class Session {
 public:
  // `target` is "grpc://host:port", or empty for a private task in this process. Nothing is
  // contacted before the first call, which waits for the tasks that it needs to come up. Without
  // `client`, that call reads it from the environment.
  explicit Session(Graph graph, const std::string& target = "", SessionOptions options = {},
                   std::optional<ClientOptions> client = std::nullopt);
  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  ~Session();

  // Computes `fetches` and runs `targets`, with each fed output replaced by its value.
  std::vector<Tensor> Run(const std::vector<Output>& fetches, const Feeds& feeds = {},
                          const std::vector<Operation>& targets = {},
                          const RunOptions& options = {}, RunMetadata* metadata = nullptr);
  Tensor Eval(const Output& fetch, const Feeds& feeds = {});
  void Run(const Operation& target, const Feeds& feeds = {});

  Callable MakeCallable(const std::vector<Output>& fetches, const std::vector<Output>& feeds = {},
                        const std::vector<Operation>& targets = {});
  PartialRun StartPartialRun(const std::vector<Output>& fetches, const std::vector<Output>& feeds,
                             const std::vector<Operation>& targets = {},
                             const InterruptCheck& interrupted = {});

  // Contacts every task that the session sees.
  std::vector<DeviceInfo> ListDevices(const InterruptCheck& interrupted = {});

  // Cancels the running steps and frees what the session holds on each task. Shared variables and
  // queues stay. Later calls fail with kCancelled.
  void Close();

  // Clears `containers`, or the default one if none are named, on every task that `options` lets
  // through, and ends the sessions of the target's task.
  static void Reset(const std::string& target, const std::vector<std::string>& containers = {},
                    const SessionOptions& options = {}, const InterruptCheck& interrupted = {},
                    std::optional<ClientOptions> client = std::nullopt);

 private:
  std::shared_ptr<detail::SessionState> state_;
};

}  // namespace shoal
