#include "shoal/session.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <unistd.h>

#include <cstdlib>

#include "areas.h"
#include "base/log.h"
#include "errors.h"
#include "gil.h"
#include "step.h"
#include "tensor/storage.h"
#include "wire/encoding.h"

namespace shoal::python {
namespace {

using PySession = ForkSafe<Session>;
using PyPartialRun = std::shared_ptr<ForkSafe<PartialRun>>;

struct PartialRunHandle {
  PyPartialRun run;
};

Step PrepareStep(const PySession& session, StepLayout layout) {
  if (layout.fetches.empty() && layout.targets.empty()) return {std::move(layout), nullptr};
  auto callable = std::make_shared<ForkSafe<Callable>>(WithoutGil(
      [&] { return session->MakeCallable(layout.fetches, layout.feeds, layout.targets); }));
  return {std::move(layout),
          [callable](std::vector<Tensor> feeds, const RunOptions& options, RunMetadata* metadata) {
            return (*callable)->Run(std::move(feeds), options, metadata);
          }};
}

Step PrepareStage(const PartialRunHandle& handle, StepLayout layout) {
  Step::Engine engine = [run = handle.run, fetches = layout.fetches, keys = layout.feeds](
                            std::vector<Tensor> values, const RunOptions& options,
                            RunMetadata* /*metadata*/) {
    Feeds feeds;
    for (size_t i = 0; i < keys.size(); ++i) {
      // The step outlives this call, and the caller may then change its array.
      feeds.emplace_back(keys[i], KeepInput(std::move(values[i])));
    }
    return (*run)->Run(fetches, feeds, options.interrupted);
  };
  return {std::move(layout), std::move(engine)};
}

nb::object RunPlainly(const Step& step, nb::handle fetches, nb::handle values) {
  return step.Run(fetches, values, {.interrupted = PythonSignals()}, nullptr);
}

// The result, and the bytes of the RunMetadata.
std::pair<nb::object, nb::bytes> RunWithOptions(const Step& step, nb::handle fetches,
                                                nb::handle values, int64_t timeout_ms, bool trace,
                                                bool output_partition_graphs, bool as_optimized) {
  RunMetadata metadata;
  nb::object result = step.Run(fetches, values,
                               {std::chrono::milliseconds(timeout_ms), trace,
                                output_partition_graphs, PythonSignals(), as_optimized},
                               &metadata);
  const std::string bytes = ValueOrOpError(EncodeRunMetadata(metadata));
  return {std::move(result), nb::bytes(bytes.data(), bytes.size())};
}

// A step that runs only if the process exits with a failure. Python's own exit hooks are not told
// the status, and this one comes after the interpreter has gone.
struct FailedExitStep {
  static void OnExit(int status, void* pointer) {
    const auto* step = static_cast<const FailedExitStep*>(pointer);
    if (step->process != getpid() || status == 0) return;
    try {
      step->callable.Run({step->feed}, {.timeout = step->timeout});
    } catch (const Error& error) {
      Log(LogLevel::kWarning, "a step at the process's exit failed: ", error.what());
    }
  }

  // It stays open until the process is gone.
  Session session;
  Callable callable;
  Tensor feed;
  std::chrono::milliseconds timeout;
  pid_t process = getpid();
};

// Takes the session over. `feed` is a vector of one string.
void RunIfExitFails(PySession& session, const std::vector<Operation>& targets, const Output& feed,
                    const nb::bytes& text, int64_t timeout_ms) {
  Callable callable = session->MakeCallable({}, {feed}, targets);
  on_exit(FailedExitStep::OnExit,
          new FailedExitStep{std::move(*session), std::move(callable),
                             Tensor::Vector({std::string_view(text.c_str(), text.size())}),
                             std::chrono::milliseconds(timeout_ms)});
}

void BindStep(nb::module_& module) {
  nb::class_<StepLayout>(module, "StepLayout")
      .def(nb::init<std::vector<Output>, std::vector<Operation>, std::vector<Output>,
                    std::vector<std::optional<nb::callable>>, std::vector<int>,
                    std::vector<StepLayout::Leaf>>());
  nb::class_<Step>(module, "Step")
      .def("run", &RunPlainly, nb::arg("fetches").none(), nb::arg("values").none())
      .def("run_with_options", &RunWithOptions, nb::arg("fetches").none(), nb::arg("values").none(),
           nb::arg("timeout_ms"), nb::arg("trace"), nb::arg("output_partition_graphs"),
           nb::arg("as_optimized"));
  module.def("fetch_leaves", &FetchLeaves, nb::arg("fetches").none());
  module.def("step_key", &StepKey, nb::arg("fetches").none(), nb::arg("feed_dict").none());
}

}  // namespace

void BindSession(nb::module_& module) {
  BindStep(module);
  nb::class_<SessionOptions>(module, "SessionOptions")
      .def(nb::init<>())
      .def_rw("allow_soft_placement", &SessionOptions::allow_soft_placement)
      .def_rw("log_device_placement", &SessionOptions::log_device_placement)
      .def_rw("isolate_session_state", &SessionOptions::isolate_session_state)
      .def_rw("device_filters", &SessionOptions::device_filters)
      .def_rw("place_pruned_graph", &SessionOptions::place_pruned_graph)
      .def_rw("num_cpu_devices", &SessionOptions::num_cpu_devices)
      .def_rw("cluster", &SessionOptions::cluster)
      .def("set_timeout", [](SessionOptions& self, int64_t milliseconds) {
        self.operation_timeout = std::chrono::milliseconds(milliseconds);
      });
  nb::class_<DeviceInfo>(module, "DeviceInfo")
      .def_ro("name", &DeviceInfo::name)
      .def_ro("incarnation", &DeviceInfo::incarnation)
      .def_ro("link", &DeviceInfo::link);
  nb::class_<PartialRunHandle>(module, "PartialRun").def("prepare", &PrepareStage);
  nb::class_<PySession>(module, "Session")
      .def("__init__",
           [](PySession* self, const Graph& graph, const std::string& target,
              const SessionOptions& options) {
             new (self) PySession(WithoutGil([&] { return Session(graph, target, options); }));
           })
      .def("prepare", &PrepareStep)
      .def("run_if_exit_fails", &RunIfExitFails)
      .def("start_partial_run",
           [](const PySession& self, const StepLayout& layout) {
             return PartialRunHandle{std::make_shared<ForkSafe<PartialRun>>(WithoutGil([&] {
               return self->StartPartialRun(layout.fetches, layout.feeds, layout.targets,
                                            PythonSignals());
             }))};
           })
      .def("list_devices",
           [](const PySession& self) {
             return WithoutGil([&] { return self->ListDevices(PythonSignals()); });
           })
      .def("close",
           [](const PySession& self) {
             if (!self.inherited()) WithoutGil([&] { self->Close(); });
           })
      .def_static("reset", [](const std::string& target, const std::vector<std::string>& containers,
                              const SessionOptions& options) {
        WithoutGil([&] { Session::Reset(target, containers, options, PythonSignals()); });
      });
}

}  // namespace shoal::python
