#pragma once

#include <nanobind/nanobind.h>

// Each file of this folder that has one of these adds its area to the module shoal._core.
namespace shoal::python {

void BindCallbacks(nanobind::module_& module);
void BindData(nanobind::module_& module);
void BindFileSystem(nanobind::module_& module);
void BindFlow(nanobind::module_& module);
void BindGraph(nanobind::module_& module);
void BindHosts(nanobind::module_& module);
void BindOps(nanobind::module_& module);
void BindRecords(nanobind::module_& module);
void BindRemote(nanobind::module_& module);
void BindSavedModel(nanobind::module_& module);
void BindSchemas(nanobind::module_& module);
void BindServer(nanobind::module_& module);
void BindSession(nanobind::module_& module);
void BindStorage(nanobind::module_& module);
void BindTraining(nanobind::module_& module);
void BindTools(nanobind::module_& module);
void BindVariables(nanobind::module_& module);

}  // namespace shoal::python
