#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>

#include "areas.h"
#include "base/errors.h"
#include "casters.h"
#include "client/admin_request.h"
#include "gil.h"
#include "server/cluster_argument.h"
#include "shoal/timeline.h"
#include "wire/encoding.h"

namespace shoal::python {
namespace {

// Takes each task's name, which may be empty, and address.
std::vector<AdminRequest> AskAll(const std::vector<std::pair<std::string, std::string>>& tasks,
                                 bool stops, int64_t timeout_ms) {
  std::vector<AdminRequest> requests;
  requests.reserve(tasks.size());
  for (const auto& [task, address] : tasks) requests.push_back({task, address});
  return WithoutGil([&] {
    const InterruptCheck signals = PythonSignals();
    bool is_interrupted = false;
    auto outcomes = SendAdminRequests(
        requests, stops ? MessageType::kStopTask : MessageType::kReport,
        shoal::ClientOptions::FromEnvironment(), std::chrono::milliseconds(timeout_ms),
        [&] { return is_interrupted = signals && signals(); });
    if (is_interrupted) throw Error(Cancelled("interrupted"));
    return outcomes;
  });
}

}  // namespace

void BindTools(nb::module_& module) {
  nb::class_<AdminRequest>(module, "AdminRequest")
      .def_ro("task", &AdminRequest::task)
      .def_ro("address", &AdminRequest::address)
      .def_ro("answer", &AdminRequest::answer)
      .def_prop_ro("failure", [](const AdminRequest& request) { return request.status.message(); })
      .def_prop_ro(
          "is_stock",
          [](const AdminRequest& request) { return request.status.code() == Code::kUnimplemented; })
      .def_prop_ro("link",
                   [](const AdminRequest& request) { return std::string(ToString(request.link)); });
  module.def("send_admin_requests", &AskAll);
  module.def("cluster_from_argument", [](const std::string& json_or_path) {
    return ClusterFromArgument(json_or_path).jobs();
  });
  module.def("chrome_trace", [](const nb::bytes& metadata, bool show_dataflow, bool show_memory) {
    const std::string_view bytes(metadata.c_str(), metadata.size());
    return WithoutGil([&] {
      return ChromeTrace(DecodeRunMetadata(bytes).ValueOrThrow(), {show_dataflow, show_memory});
    });
  });
}

}  // namespace shoal::python
