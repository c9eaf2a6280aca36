#include "exec/function_compiler.h"

#include "exec/compiled_function.h"
#include "plan/planner.h"

namespace shoal {
namespace {

Result<std::shared_ptr<const Program>> PlanAlone(FunctionBody body, const OpRegistry& ops,
                                                 bool optimize,
                                                 std::shared_ptr<const TaskScope> scope) try {
  SHOAL_ASSIGN_OR_RETURN(const DeviceName device, DeviceName::Parse(scope->device));
  const std::pair task(device.job.value(), device.task.value());
  const TaskSet alone({task}, task);
  Planner planner(ops, alone, SessionOptions());
  SHOAL_RETURN_IF_ERROR(planner.Extend(std::move(body.nodes)));
  const StepSignature signature{std::move(body.arguments), std::move(body.results),
                                std::move(body.effects)};
  SHOAL_ASSIGN_OR_RETURN(std::vector<Partition> partitions,
                         planner.Plan(signature, /*verbatim=*/!optimize));
  KernelCache kernels(std::move(scope));
  return Program::Compile(std::move(partitions[0].graph), /*num_peers=*/0, kernels);
} catch (const std::exception&) {
  return CurrentExceptionStatus();
}

}  // namespace

Result<std::shared_ptr<const FunctionRunner>> CompileFunction(
    std::string name, FunctionBody body, const OpRegistry& ops, bool optimize,
    std::shared_ptr<const TaskScope> scope) {
  auto program = PlanAlone(std::move(body), ops, optimize, std::move(scope));
  if (program.ok()) return MakeFunctionRunner(std::move(name), *std::move(program));
  const Status& failure = program.status();
  return Status(failure.code(), StrCat("cannot compile '", name, "': ", failure.message()));
}

FunctionCompiler FunctionCompilerFor(const OpRegistry& ops, bool optimize) {
  return [&ops, optimize](const FunctionDef& function, std::shared_ptr<const TaskScope> scope)
             -> Result<std::shared_ptr<const FunctionRunner>> {
    SHOAL_ASSIGN_OR_RETURN(FunctionBody body, BodyOf(function, ops));
    return CompileFunction(function.name, std::move(body), ops, optimize, std::move(scope));
  };
}

}  // namespace shoal
