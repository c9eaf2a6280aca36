#include "builder/core/key_counts.h"

#include <algorithm>

#include "base/function_ref.h"
#include "builder/core/scopes.h"
#include "builder/flow/region.h"
#include "shoal/ops.h"
#include "tensor/elements.h"

namespace shoal::builder {
namespace {

// On an IdentityN of keys and their counts.
constexpr std::string_view kHasCountsAttr = "_has_counts";

// The tensor that has the same numbers in the same order, as far back as that goes.
Output SourceOfKeys(Output keys) {
  while (true) {
    keys = Uncaptured(keys);
    const std::string_view op = keys.op().type();
    if (op != "Identity" && op != "Reshape" && op != "Cast") return keys;
    keys = keys.op().input(0);
  }
}

bool HasOwnCounts(const Output& keys) {
  return keys.index() == 0 && NodeOf(keys).attrs.Find(kHasCountsAttr) != nullptr;
}

bool IsOfUnique(const Output& keys) { return keys.op().type() == "Unique" && keys.index() == 0; }

bool AreDistinctKeys(const Output& given) {
  const Output keys = SourceOfKeys(given);
  if (keys.op().type() == "DynamicPartition") return AreDistinctKeys(keys.op().input(0));
  return IsOfUnique(keys) || HasOwnCounts(keys);
}

// The node that gives the counts of the outputs of `source`. It is built once, beside `near`.
Operation CountingNode(const Operation& source, const Operation& near,
                       FunctionRef<Operation(const std::string& name)> build) {
  const Graph graph = source.graph();
  const std::string name = source.name() + "/key_counts";
  if (const Operation known = graph.FindOperation(name)) return known;
  const Scope there = InRegion(graph.state(), NodeOf(source).region);
  const Scope beside = PlaceLike(near);
  const Scope named = graph.NameScope(name + '/');
  return build(name + '/');
}

Output CountsOfUnique(const Operation& unique) {
  const Output all = unique.input(0);
  const Output inner = CountsOfKeys(all);
  if (AreDistinctKeys(all)) return inner;
  return CountingNode(unique, all.op(),
                      [&](const std::string& name) {
                        const Input each = inner ? Input(inner) : Tensor(DType::kInt32, {0});
                        return ops::AddOp("ShoalCountIds",
                                          {unique.output(0), unique.output(1), each}, {}, name);
                      })
      .output();
}

Output CountsOfDealt(const Output& keys) {
  const Operation deal = keys.op();
  const Output all = CountsOfKeys(deal.input(0));
  if (!all) return {};
  return CountingNode(deal, deal,
                      [&](const std::string& name) {
                        return ops::AddOp("DynamicPartition",
                                          {all, ops::Reshape(deal.input(1), {-1})},
                                          {{"num_partitions", deal.num_outputs()}}, name);
                      })
      .output(keys.index());
}

Output CountsOfJoined(const Operation& concat) {
  std::vector<Output> parts = concat.inputs();
  parts.pop_back();
  std::vector<Output> counts(parts.size());
  std::ranges::transform(parts, counts.begin(), CountsOfKeys);
  const std::optional<Tensor> axis = ConstantValue(concat.input(concat.num_inputs() - 1));
  const bool keeps_order = concat.output().shape().rank() == 1 || (axis && IndexAt(*axis) == 0);
  if (!keeps_order || std::ranges::count(counts, Output()) == std::ssize(counts)) return {};
  return CountingNode(
             concat, concat,
             [&](const std::string& name) {
               std::vector<Input> all(counts.size(), 0);
               for (size_t i = 0; i < all.size(); ++i) {
                 all[i] = counts[i] ? counts[i]
                                    : ops::Fill(ops::ExpandDims(ops::NumElements(parts[i]), 0), 1);
               }
               return ops::Concat(all, 0, name).op();
             })
      .output();
}

}  // namespace

Output CountsOfKeys(const Output& given) {
  const Output keys = SourceOfKeys(given);
  if (HasOwnCounts(keys)) return keys.op().output(1);
  if (IsOfUnique(keys)) return CountsOfUnique(keys.op());
  if (keys.op().type() == "DynamicPartition") return CountsOfDealt(keys);
  return keys.op().type() == "ConcatV2" ? CountsOfJoined(keys.op()) : Output();
}

Output WithCounts(const Output& keys, const Output& counts) {
  const Operation both = ops::AddOp("IdentityN", {keys, counts});
  both.SetAttr(kHasCountsAttr, true);
  return both.output(0);
}

}  // namespace shoal::builder
