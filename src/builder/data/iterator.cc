#include <algorithm>

#include "builder/core/scopes.h"
#include "builder/data/elements.h"
#include "shoal/function.h"
#include "shoal/ops.h"

namespace shoal::pipeline {
namespace {

// A one-shot iterator makes its dataset anew, so what that needs must not come from a session.
void RequireSelfContained(const Dataset& dataset) {
  const auto never = [](const Operation&) { return false; };
  for (const Operation& op : builder::Ancestors({dataset.handle().op()}, never)) {
    const builder::NodeState& node = builder::NodeOf(op);
    const bool holds_state = std::ranges::any_of(op.outputs(), [](const Output& output) {
      return output.is_ref() || output.dtype() == DType::kResource;
    });
    if (node.op->role == OpRole::kPlaceholder || (holds_state && node.inputs.empty())) {
      builder::Refuse("a one-shot iterator cannot capture a placeholder, a variable or a table, ",
                      "but the dataset needs ", builder::Describe(node),
                      "; use an initializable iterator instead");
    }
  }
}

}  // namespace

Iterator::Iterator(Output handle, ElementSpec spec, Operation initializer)
    : handle_(handle), spec_(std::move(spec)), initializer_(initializer) {}

Iterator Iterator::OneShot(const Dataset& dataset) {
  RequireSelfContained(dataset);
  const Graph graph = dataset.graph();
  const Function factory = MakeFunction("make_dataset", {}, {dataset.handle()});
  const Scope beside = builder::PlaceLike(dataset.handle().op());
  const Attrs attrs = WithSpec(dataset.spec(), {{"dataset_factory", factory}});
  return {graph.AddOp("OneShotIterator", {}, attrs).output(), dataset.spec()};
}

Iterator Iterator::Initializable(const Dataset& dataset, std::string_view shared_name) {
  const Scope beside = dataset.graph().ColocateWith(dataset.handle().op());
  Iterator iterator = FromSpec(dataset.graph(), dataset.spec(), shared_name);
  iterator.initializer_ = ops::AddOp("MakeIterator", {dataset.handle(), iterator.handle_});
  return iterator;
}

Iterator Iterator::FromSpec(const Graph& graph, ElementSpec spec, std::string_view shared_name) {
  const Attrs attrs =
      WithSpec(spec, {{"container", ""}, {"shared_name", std::string(shared_name)}});
  return {graph.AddOp("IteratorV2", {}, attrs).output(), std::move(spec)};
}

Iterator Iterator::FromStringHandle(const Output& string_handle, ElementSpec spec) {
  const Output handle = ops::Apply("IteratorFromStringHandleV2", {string_handle}, WithSpec(spec));
  return {handle, std::move(spec)};
}

Operation Iterator::MakeInitializer(const Dataset& dataset, std::string_view name) const {
  const auto could_be = [](const ComponentSpec& a, const ComponentSpec& b) {
    return a.shape.CouldBe(b.shape);
  };
  if (!HaveSameKinds(spec_, dataset.spec()) ||
      !std::ranges::equal(spec_, dataset.spec(), could_be)) {
    builder::RefuseType("the iterator gives ", DescribeSpec(spec_), ", but the dataset has ",
                        DescribeSpec(dataset.spec()));
  }
  const Scope beside = handle_.graph().ColocateWith(handle_.op());
  return ops::AddOp("MakeIterator", {dataset.handle(), handle_}, {},
                    name.empty() ? "make_initializer" : name);
}

Element Iterator::GetNext(std::string_view name) const {
  // A sparse component is a variant until it is decoded, and so has to stay on its task until then.
  const Scope beside = handle_.graph().ColocateWith(handle_.op());
  return Decode(ops::AddOp("IteratorGetNext", {handle_}, WithSpec(spec_), name).outputs(), spec_);
}

Output Iterator::StringHandle(std::string_view name) const {
  return ops::Apply("IteratorToStringHandle", {handle_}, {}, name);
}

}  // namespace shoal::pipeline
