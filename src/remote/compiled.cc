#include "remote/compiled.h"

#include "ops/builtin_ops.h"
#include "plan/planner.h"

namespace shoal::remote {
namespace {

// A step that has no other task to talk to.
class LoneStep final : public Step {
 public:
  LoneStep(std::shared_ptr<shoal::Executable> executable, std::function<void(StepOutcome)> done)
      : Step(std::move(executable), {}), done_(std::move(done)) {}

 private:
  bool TakeCredit(uint32_t /*peer*/, const Tensor& /*tensor*/) override { return false; }
  void Ship(uint32_t /*peer*/, Parcel /*parcel*/) override {}
  void Flush() override {}
  void OnFinished(StepOutcome outcome) override {
    std::exchange(done_, nullptr)(std::move(outcome));
  }

  std::function<void(StepOutcome)> done_;
};

Status CheckPure(const GraphDef& graph) {
  for (const NodeDef& node : graph.nodes) {
    const OpDefinition* op = node.op.starts_with('_') ? nullptr : BuiltinOps().Find(node.op);
    if (op == nullptr || op->is_stateful || op->waits_for_files)
      return InvalidArgument("the op '", node.op, "' has no place in a computation");
  }
  return OkStatus();
}

Result<std::shared_ptr<const Program>> Compile(Source source, const Site& site) try {
  SHOAL_RETURN_IF_ERROR(CheckPure(source.graph));
  const TaskSet alone({{site.job, site.task}}, {site.job, site.task});
  Planner planner(BuiltinOps(), alone, SessionOptions());
  SHOAL_RETURN_IF_ERROR(planner.Extend(std::move(source.graph.nodes)));
  SHOAL_ASSIGN_OR_RETURN(std::vector<Partition> partitions,
                         planner.Plan({std::move(source.parameters), std::move(source.results)},
                                      /*verbatim=*/!site.optimize));
  const auto no_resources = std::make_shared<ResourceStore>(alone[0].device);
  KernelCache kernels(std::make_shared<TaskScope>(
      TaskScope{alone[0].name, alone[0].device, site.job, no_resources, no_resources}));
  return Program::Compile(std::move(partitions[0].graph), /*num_peers=*/0, kernels);
} catch (const std::exception&) {
  return CurrentExceptionStatus();
}

}  // namespace

Result<std::shared_ptr<const Compiled>> Compiled::Create(Source source, const Site& site) {
  auto compiled = std::make_shared<Compiled>();
  compiled->name_ = source.name;
  auto program = Compile(std::move(source), site);
  if (!program.ok())
    return program.status().Prefixed(StrCat("cannot compile '", compiled->name_, "': "));
  compiled->executable_ = std::make_shared<shoal::Executable>(*std::move(program));
  return compiled;
}

std::shared_ptr<Step> Compiled::NewStep(OnResults on_results) const {
  return std::make_shared<LoneStep>(
      executable_, [name = name_, on_results = std::move(on_results)](StepOutcome outcome) {
        if (outcome.status.ok()) return on_results(std::move(outcome.fetches));
        on_results(outcome.status.Prefixed(StrCat("'", name, "' failed: ")));
      });
}

}  // namespace shoal::remote
