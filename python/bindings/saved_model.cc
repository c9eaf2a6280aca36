#include <nanobind/stl/pair.h>

#include "areas.h"
#include "casters.h"
#include "gil.h"
#include "ops/builtin_ops.h"
#include "storage/saved_model/pending_export.h"
#include "storage/saved_model/stored_model.h"

namespace shoal::python {
namespace {

using saved_model::PendingExport;
using saved_model::StoredModel;

nb::bytes ToBytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }

// The value of the Result that `work` returns. It runs without the GIL.
template <typename Work>
auto ValueOf(const Work& work) {
  return WithoutGil([&] { return work().ValueOrThrow(); });
}

void BindStoredModel(nb::module_& module) {
  nb::class_<StoredModel>(module, "StoredModel")
      .def_ro("path", &StoredModel::path)
      .def_prop_ro("meta_graph", [](const StoredModel& self) { return ToBytes(self.meta_graph); })
      .def_prop_ro("graph", [](const StoredModel& self) { return ToBytes(self.graph); })
      .def_ro("checkpoint", &StoredModel::checkpoint)
      .def_ro("init_op", &StoredModel::init_op)
      .def_ro("assets", &StoredModel::assets);
  module.def("read_stored_model",
             [](const std::string& directory, const std::vector<std::string>& tags) {
               return ValueOf([&] { return saved_model::ReadStoredModel(directory, tags); });
             });
  module.def("read_saved_model", [](const std::string& directory) {
    return ToBytes(ValueOf([&] { return saved_model::ReadAllGraphs(directory); }));
  });
}

void BindPendingExport(nb::module_& module) {
  nb::class_<PendingExport>(module, "PendingExport")
      .def_static("create",
                  [](const std::string& directory) {
                    return ValueOf([&] { return PendingExport::Create(directory); });
                  })
      .def_static("create_version",
                  [](const std::string& base) {
                    return ValueOf([&] { return PendingExport::CreateVersion(base); });
                  })
      .def_prop_ro("variables_prefix", &PendingExport::variables_prefix)
      .def("add_asset",
           [](const PendingExport& self, const std::string& source) {
             return ValueOf([&] { return self.AddAsset(source); });
           })
      .def("add_extra_asset",
           [](const PendingExport& self, const std::string& name, const std::string& source) {
             WithoutGil([&] { self.AddExtraAsset(name, source).ThrowIfError(); });
           })
      .def("publish",
           [](PendingExport& self, const nb::bytes& model, bool as_text) {
             const std::string_view bytes = View(model);
             return ToBytes(ValueOf([&] { return self.Publish(bytes, as_text, BuiltinOps()); }));
           })
      .def("discard", [](PendingExport& self) { WithoutGil([&] { self.Discard(); }); });
}

}  // namespace

void BindSavedModel(nb::module_& module) {
  BindStoredModel(module);
  BindPendingExport(module);
}

}  // namespace shoal::python
