#include "shoal/hosts.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>

#include "areas.h"
#include "arrays.h"
#include "casters.h"

namespace shoal::python {
namespace {

using hosts::Group;
using hosts::Host;
using hosts::Member;
using PyGroup = ForkSafe<Group>;
using PyMember = ForkSafe<Member>;
using Jobs = std::map<std::string, ClusterSpec::Tasks>;

hosts::WaitOptions WaitOptionsOf(int64_t timeout_ms) {
  return {std::chrono::milliseconds(timeout_ms), PythonSignals()};
}

void BindNodes(nb::module_& module) {
  nb::class_<Host>(module, "Host")
      .def(nb::init<std::string, int>())
      .def_ro("job", &Host::job)
      .def_ro("task", &Host::task);
  module.def("host_of", &hosts::HostOf);
  module.def("copy_to", &hosts::CopyTo);
  module.def("sum_on", &hosts::SumOn);
  module.def("copy_to_variable", [](const Output& tensor, const Host& host, std::string_view name) {
    const hosts::StoredCopy copy = hosts::CopyToVariable(tensor, host, name);
    return std::pair(copy.value, copy.variable);
  });
}

void BindGroup(nb::module_& module) {
  nb::enum_<hosts::Reduction>(module, "HostsReduction")
      .value("SUM", hosts::Reduction::kSum)
      .value("PRODUCT", hosts::Reduction::kProduct)
      .value("MIN", hosts::Reduction::kMin)
      .value("MAX", hosts::Reduction::kMax);
  nb::class_<PyGroup>(module, "HostsGroup")
      .def_prop_ro("name", [](const PyGroup& self) { return self->name(); })
      .def_prop_ro("hosts", [](const PyGroup& self) { return self->hosts(); })
      .def_prop_ro("missing", [](const PyGroup& self) { return self->missing(); })
      .def("barrier",
           [](const PyGroup& self, int64_t timeout_ms) {
             WithoutGil([&] { self->Barrier(WaitOptionsOf(timeout_ms)); });
           })
      .def("join",
           [](const PyGroup& self, const Host& waiter, int64_t timeout_ms) {
             WithoutGil([&] { self->Join(waiter, WaitOptionsOf(timeout_ms)); });
           })
      .def(
          "broadcast",
          [](const PyGroup& self, nb::handle array, const Host& root, int64_t timeout_ms) {
            Tensor value = array.is_none() ? Tensor() : CopyToTensor(array);
            value =
                WithoutGil([&] { return self->Broadcast(value, root, WaitOptionsOf(timeout_ms)); });
            return ToArray(std::move(value));
          },
          nb::arg("array").none(), nb::arg("root"), nb::arg("timeout_ms"))
      .def("gather",
           [](const PyGroup& self, nb::handle array, const Host& root, int64_t timeout_ms) {
             const Tensor value = CopyToTensor(array);
             nb::list arrays;
             for (Tensor& each : WithoutGil(
                      [&] { return self->Gather(value, root, WaitOptionsOf(timeout_ms)); })) {
               arrays.append(ToArray(std::move(each)));
             }
             return arrays;
           })
      .def("all_reduce", [](const PyGroup& self, nb::handle array, hosts::Reduction reduction,
                            int64_t timeout_ms) {
        const Tensor value = CopyToTensor(array);
        return ToArray(WithoutGil(
            [&] { return self->AllReduce(value, reduction, WaitOptionsOf(timeout_ms)); }));
      });
}

void Construct(PyMember* self, const Jobs& jobs, const Host& host,
               const std::optional<Host>& master, const std::vector<Host>& members,
               int64_t timeout_ms) {
  new (self) PyMember(WithoutGil([&] {
    ClusterSpec cluster;
    for (const auto& [name, tasks] : jobs) {
      for (const auto& [index, address] : tasks) cluster.SetTask(name, index, address);
    }
    return Member(cluster, host, {master, members, std::chrono::milliseconds(timeout_ms)});
  }));
}

void BindMember(nb::module_& module) {
  module.def("read_tf_config", [](std::string_view json) {
    const ServerDef def = ServerDef::FromTfConfig(json);
    return std::pair(def.cluster.jobs(), Host{def.job, def.task});
  });
  nb::class_<PyMember>(module, "HostsMember")
      .def("__init__", &Construct, nb::arg("jobs"), nb::arg("host"), nb::arg("master").none(),
           nb::arg("hosts"), nb::arg("timeout_ms"))
      .def_prop_ro("host", [](const PyMember& self) { return self->self(); })
      .def_prop_ro("master", [](const PyMember& self) { return self->master(); })
      .def_prop_ro("target", [](const PyMember& self) { return self->server().target(); })
      .def_prop_ro("everyone", [](const PyMember& self) { return PyGroup(self->everyone()); })
      .def("hosts", [](const PyMember& self) { return self->hosts(); })
      .def("hosts_of", [](const PyMember& self, std::string_view job) { return self->hosts(job); })
      .def("group",
           [](const PyMember& self, const std::string& name, std::vector<Host> members) {
             return PyGroup(self->MakeGroup(name, std::move(members)));
           })
      .def("initialize",
           [](const PyMember& self, const nb::callable& function, int64_t timeout_ms) {
             const auto initialize = [&] {
               const nb::gil_scoped_acquire gil;
               CallingPython([&] { function(); });
             };
             WithoutGil([&] { self->Initialize(initialize, WaitOptionsOf(timeout_ms)); });
           })
      .def("leave",
           [](const PyMember& self, int64_t timeout_ms) {
             if (!self.inherited()) WithoutGil([&] { self->Leave(WaitOptionsOf(timeout_ms)); });
           })
      .def("stop", [](const PyMember& self) {
        if (!self.inherited()) WithoutGil([&] { self->Stop(); });
      });
}

}  // namespace

void BindHosts(nb::module_& module) {
  BindNodes(module);
  BindGroup(module);
  BindMember(module);
}

}  // namespace shoal::python
