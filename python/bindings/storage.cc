#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include "areas.h"
#include "casters.h"
#include "gil.h"
#include "lower/lowering.h"
#include "ops/builtin_ops.h"
#include "shoal/checkpoint.h"
#include "shoal/saver.h"
#include "shoal/summary_writer.h"
#include "storage/file.h"
#include "storage/file_system.h"
#include "storage/records.h"
#include "wire/encoding.h"

namespace shoal::python {
namespace {

// `function`, as a binding that waits for files.
template <typename R, typename... Args>
auto Waiting(R (*function)(Args...)) {
  return [function](Args... args) { return WithoutGil([&] { return function(args...); }); };
}
template <typename R, typename Class, typename... Args>
auto Waiting(R (Class::*method)(Args...) const) {
  return [method](const Class& self, Args... args) {
    return WithoutGil([&] { return (self.*method)(args...); });
  };
}
template <typename Class, typename... Args>
auto Waiting(void (Class::*method)(Args...)) {
  return [method](Class& self, Args... args) { WithoutGil([&] { (self.*method)(args...); }); };
}

std::string_view View(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

void BindFiles(nb::module_& module) {
  module.def("local_path", [](std::string_view path) {
    return WithoutGil([&] { return LocalPath(path).ValueOrThrow(); });
  });
  module.def("matching_paths", [](std::string_view pattern) {
    return WithoutGil([&] { return MatchingPaths(pattern).ValueOrThrow(); });
  });
  module.def("replace_file", [](std::string_view path, const nb::bytes& contents) {
    const std::string_view bytes = View(contents);
    WithoutGil([&] { ReplaceFile(LocalPath(path).ValueOrThrow(), bytes).ThrowIfError(); });
  });
  nb::class_<RecordReader>(module, "RecordReader")
      .def("__init__",
           [](RecordReader* self, std::string_view path) {
             WithoutGil([&] { new (self) RecordReader(RecordReader::Open(path).ValueOrThrow()); });
           })
      .def("next", [](RecordReader& self) {
        const auto record = WithoutGil([&] { return self.Next().ValueOrThrow(); });
        return record ? std::optional(nb::bytes(record->data(), record->size())) : std::nullopt;
      });
  nb::class_<SummaryWriter>(module, "SummaryWriter")
      .def("__init__",
           [](SummaryWriter* self, const std::string& directory, const std::string& suffix) {
             WithoutGil([&] { new (self) SummaryWriter(directory, suffix); });
           })
      .def("add_event", [](const SummaryWriter& self, const nb::bytes& event) {
        const std::string_view bytes = View(event);
        WithoutGil([&] { self.AddEvent(bytes); });
      });
}

void BindReader(nb::module_& module) {
  nb::class_<SavedTensor>(module, "SavedTensor")
      .def_ro("name", &SavedTensor::name)
      .def_ro("type_name", &SavedTensor::type_name)
      .def_prop_ro("shape",
                   [](const SavedTensor& self) {
                     return std::vector<int64_t>(self.shape.dims().begin(),
                                                 self.shape.dims().end());
                   })
      .def_ro("num_slices", &SavedTensor::num_slices)
      .def_ro("stored_bytes", &SavedTensor::stored_bytes);
  nb::class_<CheckpointReader>(module, "CheckpointReader")
      .def("__init__",
           [](CheckpointReader* self, const std::string& prefix) {
             WithoutGil([&] { new (self) CheckpointReader(prefix); });
           })
      .def("list", &CheckpointReader::List)
      .def("find", &CheckpointReader::Find)
      .def("has", &CheckpointReader::Has)
      .def("read", Waiting(&CheckpointReader::Read))
      .def("verify", Waiting(&CheckpointReader::Verify));
}

void BindCheckpointState(nb::module_& module) {
  nb::class_<CheckpointState>(module, "CheckpointState")
      .def(nb::init<std::string, std::vector<std::string>, std::vector<double>, double>())
      .def_ro("latest", &CheckpointState::latest)
      .def_ro("all", &CheckpointState::all)
      .def_ro("timestamps", &CheckpointState::timestamps)
      .def_ro("last_preserved_timestamp", &CheckpointState::last_preserved_timestamp);
  module.def("checkpoint_exists", Waiting(&CheckpointExists));
  module.def("remove_checkpoint", Waiting(&RemoveCheckpoint));
  module.def("read_checkpoint_state", Waiting(&ReadCheckpointState));
  module.def("write_checkpoint_state", Waiting(&WriteCheckpointState));
  module.def("checkpoint_state_to_store", &CheckpointStateToStore);
  module.def("latest_checkpoint", Waiting(&LatestCheckpoint));

  using Entries = std::vector<std::pair<std::string, double>>;
  nb::class_<CheckpointHistory>(module, "CheckpointHistory")
      .def("__init__",
           [](CheckpointHistory* self, int max_to_keep, double hours, bool relative_paths) {
             new (self) CheckpointHistory({max_to_keep, hours, relative_paths});
           })
      .def("record", Waiting(&CheckpointHistory::Record))
      .def("recover", Waiting(&CheckpointHistory::Recover))
      .def_prop_rw(
          "entries",
          [](const CheckpointHistory& self) {
            Entries entries;
            for (const auto& [prefix, time] : self.entries()) entries.emplace_back(prefix, time);
            return entries;
          },
          [](CheckpointHistory& self, const Entries& given) {
            std::vector<CheckpointHistory::Entry> entries;
            for (const auto& [prefix, time] : given) entries.push_back({prefix, time});
            self.set_entries(std::move(entries));
          });
}

void BindSaverNodes(nb::module_& module) {
  using Entry = std::tuple<std::string, Variable, bool>;
  module.def("build_saver_nodes", [](const Graph& graph, const std::vector<Entry>& named,
                                     bool sharded, bool reshape, bool restore_sequentially,
                                     std::string name, std::string default_prefix) {
    std::vector<NamedVariable> variables;
    for (const auto& [key, variable, as_slice] : named) {
      variables.emplace_back(key, variable, as_slice);
    }
    const SaverNodes nodes = BuildSaverNodes(
        graph, variables,
        {sharded, reshape, restore_sequentially, std::move(name), std::move(default_prefix)});
    return std::tuple(nodes.prefix, nodes.save, nodes.restore, nodes.staging_suffix);
  });
  module.def("name_in_checkpoint",
             [](const Variable& variable) { return NamedVariable(variable).name; });
  module.def("initialize_from_checkpoint", [](const std::string& prefix, const Entry& entry) {
    InitializeFromCheckpoint(prefix, std::make_from_tuple<NamedVariable>(entry));
  });
}

void BindGraphTransfer(nb::module_& module) {
  module.def("import_graph", [](const Graph& graph, const nb::bytes& graph_def,
                                const std::vector<std::pair<std::string, Output>>& input_map) {
    return graph.Import(LowerForImport(View(graph_def), BuiltinOps()).ValueOrThrow(), input_map);
  });
  module.def("default_attrs", [](std::string_view op) {
    std::vector<std::pair<std::string_view, nb::bytes>> defaults;
    const OpSchema* schema = BuiltinOps().FindSchema(op);
    if (schema == nullptr) return defaults;
    for (const AttrSchema& attr : schema->attrs) {
      if (!attr.default_value) continue;
      const std::string value = EncodeAttrValue(*attr.default_value).ValueOrThrow();
      defaults.emplace_back(attr.name, nb::bytes(value.data(), value.size()));
    }
    return defaults;
  });
}

}  // namespace

void BindStorage(nb::module_& module) {
  BindFiles(module);
  BindReader(module);
  BindCheckpointState(module);
  BindSaverNodes(module);
  BindGraphTransfer(module);
}

}  // namespace shoal::python
