#include "shoal/server.h"

#include <condition_variable>

#include "base/descriptor.h"
#include "cluster/deadline.h"
#include "graph/device_name.h"
#include "link/network.h"
#include "server/task.h"

namespace shoal {
namespace {

// Ample for what the threads that all servers share open for themselves.
constexpr int kSharedDescriptors = 8;

std::unique_ptr<Listener> BindTask(const std::string& job, int task, const std::string& address,
                                   const ServerOptions& options) {
  Result<std::unique_ptr<Listener>> listener =
      Listener::Bind(Address::Parse(address).ValueOrThrow(), options);
  listener.status().Prefixed(StrCat("cannot start ", TaskName(job, task), ": ")).ThrowIfError();
  return *std::move(listener);
}

std::unique_ptr<Listener> BindOwnAddress(const ServerDef& def, const ServerOptions& options) {
  if (const std::string* address = def.cluster.FindAddress(def.job, def.task))
    return BindTask(def.job, def.task, *address, options);
  std::vector<std::string> tasks;
  for (const auto& [job, addresses] : def.cluster.jobs()) {
    for (const auto& [index, address] : addresses) tasks.push_back(TaskName(job, index));
  }
  throw Error(InvalidArgument(TaskName(def.job, def.task), " is not in the cluster, which has ",
                              tasks.empty() ? "no tasks" : ListSome(tasks)));
}

}  // namespace

class Server::Impl {
 public:
  static std::shared_ptr<Impl> Start(ServerDef def, const ServerOptions& options,
                                     std::unique_ptr<Listener> listener) {
    const std::string address = ToString(listener->address());
    def.cluster.SetTask(def.job, def.task, address);
    auto server = std::make_shared<Impl>();
    server->def_ = std::move(def);
    server->target_ = "grpc://" + address;
    const auto task =
        Task::Start(server->def_, options, [weak = std::weak_ptr(server)](const auto& freed) {
          if (const auto self = weak.lock()) self->Stop(freed);
        });
    server->task_ = task;
    // Locked first, since an administrator may stop the server as soon as it accepts.
    auto state = server->state_.Lock();
    listener->Accept(
        task->identity(), task->admission(),
        [task](std::shared_ptr<Link> link, Origin origin) {
          task->Accept(std::move(link), std::move(origin));
        },
        [task](GrpcConnection caller) { task->AcceptGrpc(std::move(caller)); });
    state->listener = std::move(listener);
    return server;
  }
  ~Impl() {
    if (task_ != nullptr) Stop();
  }

  const ServerDef& def() const { return def_; }
  const std::string& target() const { return target_; }

  void Stop(const std::function<void()>& port_is_free = nullptr) {
    std::call_once(stopping_, [&] {
      std::unique_ptr<Listener> listener = std::move(state_.Lock()->listener);
      listener.reset();
      if (port_is_free) port_is_free();
      task_->Stop();
      state_.Lock()->has_stopped = true;
      stopped_.notify_all();
    });
  }

  void Join(const InterruptCheck& interrupted) {
    auto state = state_.Lock();
    const auto has_stopped = [&] { return state->has_stopped; };
    if (!interrupted) return stopped_.wait(state.lock(), has_stopped);
    // Slower than a step's checks: a parameter server spends its life here, and should stay idle.
    while (!stopped_.wait_for(state.lock(), 4 * kInterruptPeriod, has_stopped)) {
      state.lock().unlock();
      if (interrupted()) throw Error(Cancelled("interrupted"));
      state.lock().lock();
    }
  }

 private:
  struct State {
    std::unique_ptr<Listener> listener;
    bool has_stopped = false;
  };

  ServerDef def_;
  std::string target_;
  std::shared_ptr<Task> task_;
  Guarded<State> state_;
  std::once_flag stopping_;
  std::condition_variable stopped_;
};

Server::Server(ServerDef def, const ServerOptions& options) {
  std::unique_ptr<Listener> listener = BindOwnAddress(def, options);
  impl_ = Impl::Start(std::move(def), options, std::move(listener));
}

Server::Server(ClusterSpec cluster, std::string job, int task, const ServerOptions& options)
    : Server(ServerDef{std::move(cluster), std::move(job), task}, options) {}
Server::Server(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}
Server::Server(Server&& other) noexcept = default;
Server& Server::operator=(Server&& other) noexcept = default;
Server::~Server() = default;

const std::string& Server::target() const { return impl_->target(); }
const ServerDef& Server::def() const { return impl_->def(); }
void Server::Stop() { impl_->Stop(); }
void Server::Join(const InterruptCheck& interrupted) const {
  std::shared_ptr(impl_)->Join(interrupted);
}

// Every port is bound before any task starts, so none can be taken in between.
LocalCluster::LocalCluster(int num_workers, int num_ps, const SessionOptions& worker_defaults,
                           const SessionOptions& ps_defaults, const ServerOptions& options) {
  if (num_workers < 0 || num_ps < 0)
    throw Error(
        InvalidArgument("a cluster cannot have ", num_workers, " workers and ", num_ps, " ps"));
  Descriptor::Reserve(int64_t{num_workers} + num_ps + kSharedDescriptors);
  ClusterSpec cluster;
  const auto bind = [&](const std::string& job, int count) {
    std::vector<std::unique_ptr<Listener>> listeners;
    for (int task = 0; task < count; ++task) {
      listeners.push_back(BindTask(job, task, "127.0.0.1:0", options));
      cluster.SetTask(job, task, ToString(listeners.back()->address()));
    }
    return listeners;
  };
  const auto start = [&](const std::string& job, std::vector<std::unique_ptr<Listener>>& listeners,
                         const SessionOptions& defaults) {
    std::vector<Server> servers;
    for (std::unique_ptr<Listener>& listener : listeners) {
      const ServerDef def{cluster, job, static_cast<int>(servers.size()), defaults};
      servers.push_back(Server(Server::Impl::Start(def, options, std::move(listener))));
    }
    return servers;
  };
  auto worker_listeners = bind("worker", num_workers);
  auto ps_listeners = bind("ps", num_ps);
  workers = start("worker", worker_listeners, worker_defaults);
  ps = start("ps", ps_listeners, ps_defaults);
}

}  // namespace shoal
