#include "data/captured_function.h"

#include <algorithm>
#include <set>

#include "data/batching/batched_function.h"

namespace shoal::data {
namespace {

// Functions may share the functions that they hold, which `seen` keeps from being walked again.
OpEffects EffectsOf(const FunctionDef& function, const OpRegistry& ops,
                    std::set<const FunctionDef*>& seen) {
  OpEffects most = OpEffects::kNone;
  if (!seen.insert(&function).second) return most;
  for (const NodeDef& node : function.nodes) {
    const OpSchema* op = ops.FindSchema(node.op);
    most = std::max(most, op != nullptr ? op->effects() : OpEffects::kChangesState);
    for (const auto& [name, value] : node.attrs) {
      if (value.kind() != AttrKind::kFunction) continue;
      most = std::max(most, EffectsOf(*value.AsFunction(), ops, seen));
    }
  }
  return most;
}

}  // namespace

DatasetFunction::DatasetFunction(const KernelNode& node, std::string_view attr,
                                 const OpRegistry& ops)
    : runner(node.CompileFunction(attr).ValueOrThrow()) {
  const Function function = node.attrs[attr].AsFunction();
  std::set<const FunctionDef*> seen;
  effects = EffectsOf(*function, ops, seen);
  if (effects != OpEffects::kChangesState && node.scope->optimizes) {
    batched = BatchedFunction::Compile(*function, ops, node.scope);
  }
}

CapturedFunction::CapturedFunction(DatasetFunction function, std::vector<Capture> captures) {
  OpEffects effects = function.effects;
  std::vector<Tensor> values;
  for (const Capture& capture : captures) {
    if (capture.read) effects = std::max(effects, OpEffects::kReadsState);
    values.push_back(capture.value);
  }
  const Dataset::Traits held = TraitsOfHolder(values, kUnknownCardinality);
  state_ = std::make_shared<State>(State{std::move(function), std::move(captures), effects, held});
}

Dataset::Traits CapturedFunction::AddedTo(Dataset::Traits traits) const {
  traits.is_pure &= effects() == OpEffects::kNone && state_->held.is_pure;
  traits.depth = std::max(traits.depth, state_->held.depth);
  return traits;
}

Status CapturedFunction::AppendCaptures(Element& arguments) const {
  for (const auto& [value, read] : state_->captures) {
    SHOAL_ASSIGN_OR_RETURN(arguments.emplace_back(), read ? read() : value);
  }
  return OkStatus();
}

void CapturedFunction::Call(Element arguments, const std::shared_ptr<Cancellation>& cancellation,
                            FunctionRunner::OnResults done) const {
  if (const Status status = AppendCaptures(arguments); !status.ok()) return done(status);
  state_->function.runner->Call(std::move(arguments), cancellation, Runner::kDedicated,
                                std::move(done));
}

std::optional<std::vector<Column>> CapturedFunction::CallOnAll(const Run& elements) const try {
  Element captured;
  if (state_->function.batched == nullptr || !AppendCaptures(captured).ok()) return std::nullopt;
  std::vector<Column> arguments = elements.columns();
  for (Tensor& value : captured) arguments.push_back(Column::Same(std::move(value)));
  return state_->function.batched->Call(std::move(arguments), elements.size());
} catch (const std::exception&) {
  return std::nullopt;
}

}  // namespace shoal::data
