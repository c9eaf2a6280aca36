#include "areas.h"
#include "arrays.h"
#include "errors.h"

NB_MODULE(_core, module) {
  using namespace shoal::python;
  // A server, or a daemon thread's session, may rightly outlive the interpreter.
  nanobind::set_leak_warnings(false);
  module.doc() = "The engine and the graph builder, as the rest of the package sees them.";
  module.attr("VERSION") = SHOAL_VERSION;
  ImportNumpy();
  TranslateErrors();

  BindCallbacks(module);
  BindData(module);
  BindFlow(module);
  BindGraph(module);
  BindOps(module);
  BindRemote(module);
  BindSchemas(module);
  BindServer(module);
  BindSession(module);
  BindFileSystem(module);
  BindRecords(module);
  BindStorage(module);
  BindSavedModel(module);
  BindVariables(module);
  BindTraining(module);
  BindHosts(module);
  BindTools(module);
}
