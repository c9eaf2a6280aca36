// The op with which a chief holds a model's variables against other chiefs, and leaves a note on
// them for the next one.

#include <memory>
#include <string>
#include <vector>

#include "kernel/op_registry.h"
#include "kernel/resource.h"
#include "ops/state/families.h"
#include "state/claim_table.h"
#include "tensor/storage.h"

namespace shoal {
namespace {

// Stands for a session, with which it is dropped.
class Claimant final : public Resource {
 public:
  static constexpr std::string_view kKind = "claimant";
};

Status ClaimVariablesShape(ShapeContext& context) {
  if (!context.input(0).CouldBe(PartialShape{kUnknownDim})) {
    return InvalidArgument("the note must be a vector, but has shape ", context.input(0));
  }
  context.set_output(0, PartialShape());
  context.set_output(1, PartialShape{kUnknownDim});
  return OkStatus();
}

Status ClaimVariables(KernelContext& context) {
  const TaskScope& scope = *context.node().scope;
  SHOAL_ASSIGN_OR_RETURN(ResourceKey key, context.node().KeyFromAttrs(ClaimTable::kKind));
  key.name.clear();
  const auto table = std::static_pointer_cast<ClaimTable>(
      scope.shared->FindOrCreate(key, [] { return std::make_shared<ClaimTable>(); }));
  key.kind = Claimant::kKind;
  const std::shared_ptr<Resource> claimant =
      scope.session->FindOrCreate(key, [] { return std::make_shared<Claimant>(); });

  ClaimTable::Note note;
  if (context.input(0).size() > 0) {
    note = std::make_shared<const Tensor>(KeepInput(context.TakeInput(0)));
  }
  const ClaimTable::Answer answer =
      table->Claim(context.attrs()["variables"].AsStrings(), claimant, note);
  context.SetOutput(0, Tensor::Scalar(answer.is_granted));
  context.SetOutput(1, answer.note != nullptr ? *answer.note : Tensor(DType::kString, {0}));
  return OkStatus();
}

int64_t ClaimVariablesCost(const KernelContext& context) {
  return 100 * std::ssize(context.attrs()["variables"].AsStrings());
}

}  // namespace

void DefineClaimOps(OpRegistry& ops) {
  ops.Define("ShoalClaimVariables",
             "Claims `variables` until the session ends, unless another has one of them. Outputs "
             "the note on them, which `note` then replaces unless it is empty.")
      .Origin(OpOrigin::kShoal)
      .In("note", DType::kString)
      .Out("is_granted", DType::kBool)
      .Out("earlier_note", DType::kString)
      .Attr("variables", std::vector<std::string>())
      .Attr("container", "")
      .Attr("shared_name", "")
      .Stateful()
      .BackedUpAtOnce()
      .Shape(ClaimVariablesShape)
      .Cpu(ClaimVariables)
      .Cost(ClaimVariablesCost);
}

}  // namespace shoal
