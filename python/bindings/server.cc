#include "shoal/server.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>

#include "areas.h"
#include "casters.h"
#include "gil.h"
#include "server/tf_config.h"

namespace shoal::python {
namespace {

using Jobs = std::map<std::string, ClusterSpec::Tasks>;

// A server that goes on until it is stopped, whether or not Python still refers to it.
class LastingServer {
 public:
  explicit LastingServer(Server server) : shared_(std::make_shared<Shared>(std::move(server))) {
    shared_->self = shared_;
  }

  const Server& server() const { return shared_->server; }
  void Stop() const {
    WithoutGil([&] { shared_->server.Stop(); });
    shared_->self = nullptr;
  }

 private:
  struct Shared {
    explicit Shared(Server started) : server(std::move(started)) {}

    Server server;
    std::shared_ptr<Shared> self;
  };
  std::shared_ptr<Shared> shared_;
};

LastingServer StartServer(const Jobs& jobs, const std::string& job, int task,
                          const SessionOptions& defaults) {
  return LastingServer(WithoutGil([&] {
    ServerDef def{.job = job, .task = task, .session_defaults = defaults};
    for (const auto& [name, tasks] : jobs) {
      for (const auto& [index, address] : tasks) def.cluster.SetTask(name, index, address);
    }
    return Server(std::move(def));
  }));
}

// The workers, and then the ps tasks.
std::vector<LastingServer> StartLocalCluster(int num_workers, int num_ps,
                                             const SessionOptions& worker_defaults,
                                             const SessionOptions& ps_defaults) {
  LocalCluster cluster =
      WithoutGil([&] { return LocalCluster(num_workers, num_ps, worker_defaults, ps_defaults); });
  std::vector<LastingServer> servers;
  for (Server& server : cluster.workers) servers.emplace_back(std::move(server));
  for (Server& server : cluster.ps) servers.emplace_back(std::move(server));
  return servers;
}

}  // namespace

void BindServer(nb::module_& module) {
  nb::class_<LastingServer>(module, "Server")
      .def_prop_ro("target", [](const LastingServer& self) { return self.server().target(); })
      .def_prop_ro("jobs",
                   [](const LastingServer& self) { return self.server().def().cluster.jobs(); })
      .def_prop_ro("job", [](const LastingServer& self) { return self.server().def().job; })
      .def_prop_ro("task", [](const LastingServer& self) { return self.server().def().task; })
      .def("stop", &LastingServer::Stop)
      .def("join", [](const LastingServer& self) {
        WithoutGil([&] { self.server().Join(PythonSignals()); });
      });
  nb::class_<TfConfig>(module, "TfConfig")
      .def_static("parse", [](const nb::bytes& json) { return TfConfig::Parse(View(json)); })
      .def_ro("jobs", &TfConfig::jobs)
      .def_ro("task_type", &TfConfig::task_type)
      .def_ro("task_index", &TfConfig::task_index)
      .def_ro("rpc_layer", &TfConfig::rpc_layer)
      .def_ro("session_master", &TfConfig::session_master);
  module.def("start_server", &StartServer);
  module.def("start_local_cluster", &StartLocalCluster);
}

}  // namespace shoal::python
