#include <nanobind/stl/map.h>

#include "areas.h"
#include "casters.h"
#include "gil.h"
#include "server/cluster_argument.h"
#include "shoal/timeline.h"
#include "wire/encoding.h"

namespace shoal::python {

void BindTools(nb::module_& module) {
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
