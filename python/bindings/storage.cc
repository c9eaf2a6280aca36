#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include "areas.h"
#include "base/errors.h"
#include "builder/training/row_moves.h"
#include "casters.h"
#include "gil.h"
#include "ops/builtin_ops.h"
#include "shoal/checkpoint.h"
#include "shoal/saver.h"
#include "shoal/summary_writer.h"
#include "storage/checkpoint/save_sequence.h"
#include "tensorflow/lower/lowering.h"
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

void BindEventFiles(nb::module_& module) {
  nb::class_<SummaryWriter>(module, "SummaryWriter")
      .def("__init__",
           [](SummaryWriter* self, const std::string& directory, const std::string& suffix) {
             WithoutGil([&] { new (self) SummaryWriter(directory, suffix); });
           })
      .def("add_event",
           [](const SummaryWriter& self, const nb::bytes& event) {
             const std::string_view bytes = View(event);
             WithoutGil([&] { self.AddEvent(bytes); });
           })
      .def("flush", Waiting(&SummaryWriter::Flush));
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
      .def_ro("stored_bytes", &SavedTensor::stored_bytes)
      .def_ro("mod_shards", &SavedTensor::mod_shards);
  nb::class_<SavedTableShard>(module, "SavedTableShard")
      .def_ro("name", &SavedTableShard::name)
      .def_ro("slots", &SavedTableShard::slots)
      .def_ro("tensors", &SavedTableShard::tensors)
      .def_ro("rows", &SavedTableShard::rows)
      .def_ro("waiting", &SavedTableShard::waiting)
      .def_ro("removed", &SavedTableShard::removed);
  module.def("record_row_order", Waiting(&RecordRowOrder), nb::arg("prefix"), nb::arg("table"),
             nb::arg("mod_shards").none());
  nb::class_<CheckpointReader>(module, "CheckpointReader")
      .def(
          "__init__",
          [](CheckpointReader* self, const std::string& prefix, bool alone) {
            WithoutGil([&] { new (self) CheckpointReader(prefix, alone); });
          },
          nb::arg("prefix"), nb::arg("alone") = false)
      .def("list_table_shards", Waiting(&CheckpointReader::ListTableShards))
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
      .def("recover", Waiting(&CheckpointHistory::Recover))
      .def_prop_rw(
          "entries",
          [](const CheckpointHistory& self) {
            Entries entries;
            for (const auto& [prefix, time] : WithoutGil([&] { return self.entries(); })) {
              entries.emplace_back(prefix, time);
            }
            return entries;
          },
          [](CheckpointHistory& self, const Entries& given) {
            std::vector<CheckpointHistory::Entry> entries;
            for (const auto& [prefix, time] : given) entries.push_back({prefix, time});
            WithoutGil([&] { self.set_entries(entries); });
          });
}

using SaverEntry = std::tuple<std::string, Variable, bool>;
using TableHandles = std::vector<std::pair<std::string, Output>>;

std::vector<NamedVariable> VariablesOf(const std::vector<SaverEntry>& entries) {
  std::vector<NamedVariable> variables;
  variables.reserve(entries.size());
  for (const auto& [key, variable, as_slice] : entries) {
    variables.emplace_back(key, variable, as_slice);
  }
  return variables;
}

std::vector<NamedTable> TablesOf(const TableHandles& handles) {
  std::vector<NamedTable> tables;
  tables.reserve(handles.size());
  for (const auto& [key, handle] : handles) tables.push_back({key, handle});
  return tables;
}

void BindSaverNodes(nb::module_& module) {
  module.def("build_saver_nodes", [](const Graph& graph, const std::vector<SaverEntry>& named,
                                     const TableHandles& handles, bool sharded, bool reshape,
                                     bool restore_sequentially, std::string name,
                                     std::string default_prefix) {
    const SaverOptions options = {.sharded = sharded,
                                  .reshape = reshape,
                                  .restore_sequentially = restore_sequentially,
                                  .name = std::move(name),
                                  .default_prefix = std::move(default_prefix)};
    const SaverNodes nodes = BuildSaverNodes(graph, VariablesOf(named), options, TablesOf(handles));
    return std::tuple(nodes.prefix, nodes.save, nodes.restore);
  });
  module.def("build_delta_nodes", [](const Graph& graph, const std::vector<SaverEntry>& named,
                                     const TableHandles& handles) {
    const DeltaNodes nodes = BuildDeltaNodes(graph, VariablesOf(named), TablesOf(handles));
    return std::tuple(nodes.marks, nodes.mark, nodes.prefix, nodes.save);
  });
  module.def("initialize_tables_from_checkpoint",
             [](const std::string& prefix, const std::vector<SaverEntry>& columns) {
               InitializeTablesFromCheckpoint(prefix, VariablesOf(columns));
             });
  module.def("name_in_checkpoint",
             [](const Variable& variable) { return NamedVariable(variable).name; });
  module.def("initialize_from_checkpoint", [](const std::string& prefix, const SaverEntry& entry) {
    InitializeFromCheckpoint(prefix, std::make_from_tuple<NamedVariable>(entry));
  });
  module.def("initialize_from_value", &InitializeFromValue);
  // The order that the look-ups so far take a part's rows to be in; see SavedTensor.
  module.def("mod_shards", [](const Variable& part) -> int64_t {
    const VariableSlice* slice = part.slice();
    if (slice == nullptr) return 1;
    const Extent rows = {slice->offset.at(0), slice->shape.dim(0)};
    return builder::HowRowsAreRead({part.op(), slice->full_shape.dim(0), rows}).mod_shards;
  });
}

// For a caller without the GIL. What the function raises ends the save.
template <typename... Args>
void CallDuringSave(const nb::callable& function, const char* format, Args... args) {
  CallingPython([&] {
    const PyGILState_STATE state = PyGILState_Ensure();
    Py_XDECREF(PyObject_CallFunction(function.ptr(), format, args...));
    const bool raised = PyErr_Occurred() != nullptr;
    PyGILState_Release(state);
    // WithoutGil raises the pending exception in place of this one.
    if (raised) throw Error(Cancelled("the save was interrupted"));
  });
}

// With a chain, it starts that anew.
void SaveWithCallbacks(const Operation& save, SaveRequest request, const nb::callable& write,
                       ChainWriter* chain, const nb::callable& mark) {
  const auto write_at = [&](const std::string& at) { CallDuringSave(write, "s", at.c_str()); };
  const auto mark_from = [&](uint64_t next) {
    CallDuringSave(mark, "L", static_cast<int64_t>(next));
  };
  WithoutGil([&] {
    request.row_orders = builder::RowOrdersToRecord(save);
    chain == nullptr ? SaveCheckpoint(request, write_at)
                     : chain->SaveFull(request, mark_from, write_at);
  });
}

void BindSaving(nb::module_& module) {
  nb::class_<ChainWriter>(module, "ChainWriter")
      .def(nb::init<>())
      .def("save_delta", [](ChainWriter& self, const nb::callable& write) {
        return WithoutGil([&] {
          return self.SaveDelta([&](const std::string& staged, uint64_t since, uint64_t mark) {
            CallDuringSave(write, "sLL", staged.c_str(), static_cast<int64_t>(since),
                           static_cast<int64_t>(mark));
          });
        });
      });
  module.def(
      "save_checkpoint",
      [](const Operation& save, std::string prefix, CheckpointHistory* history,
         std::string state_file, std::string meta_graph_suffix, const nb::callable& write,
         ChainWriter* chain, const nb::callable& mark) {
        SaveWithCallbacks(
            save,
            {std::move(prefix), {}, history, std::move(state_file), std::move(meta_graph_suffix)},
            write, chain, mark);
      },
      nb::arg("save"), nb::arg("prefix"), nb::arg("history").none(), nb::arg("state_file"),
      nb::arg("meta_graph_suffix"), nb::arg("write"), nb::arg("chain").none(), nb::arg("mark"));
  module.def("list_deltas", Waiting(&ListDeltas));
  module.def("with_latest_delta", Waiting(&WithLatestDelta));
  module.def("merge_deltas", Waiting(&MergeDeltas));

  using builder::RestorePlan;
  using Feeds = std::vector<std::pair<Output, std::vector<std::string>>>;
  nb::class_<RestorePlan>(module, "RestorePlan")
      .def("__init__",
           [](RestorePlan* self, const Operation& restore, const std::string& prefix,
              const Feeds& feeds) {
             WithoutGil([&] {
               new (self) RestorePlan(restore, prefix, {feeds.begin(), feeds.end()});
             });
           })
      .def_prop_ro(
          "feeds",
          [](const RestorePlan& self) { return Feeds(self.feeds().begin(), self.feeds().end()); })
      .def("commit", &RestorePlan::Commit);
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
  BindEventFiles(module);
  BindReader(module);
  BindCheckpointState(module);
  BindSaverNodes(module);
  BindSaving(module);
  BindGraphTransfer(module);
}

}  // namespace shoal::python
