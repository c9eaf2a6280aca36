#include "extras/remote/compiled.h"

#include "exec/function_compiler.h"
#include "graph/device_name.h"
#include "kernel/resource.h"
#include "ops/builtin_ops.h"

namespace shoal::remote {

Result<std::shared_ptr<const Compiled>> Compile(Source source, const Site& site) {
  for (const NodeDef& node : source.graph.nodes) {
    const OpDefinition* op = BuiltinOps().Find(node.op);
    if (op == nullptr || op->origin == OpOrigin::kPlanner || op->is_stateful ||
        op->waits_for_files) {
      return InvalidArgument("cannot compile '", source.name, "': the op '", node.op,
                             "' has no place in a computation");
    }
  }
  const std::string device = CpuDeviceName(site.job, site.task);
  const auto no_resources = std::make_shared<ResourceStore>(device);
  return CompileFunction(
      std::move(source.name),
      {std::move(source.graph.nodes), std::move(source.parameters), std::move(source.results)},
      BuiltinOps(), site.optimize,
      std::make_shared<TaskScope>(
          TaskScope{TaskName(site.job, site.task), device, site.job, no_resources, no_resources}));
}

}  // namespace shoal::remote
