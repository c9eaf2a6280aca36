#include <algorithm>
#include <map>

#include "plan/embedding/passes.h"

namespace shoal {
namespace {

class RepeatRemover {
 public:
  explicit RepeatRemover(GraphEditor& graph) : graph_(graph) {}

  void Run() {
    for (int id = 0, count = graph_.size(); id < count; ++id) {
      if (graph_.Is(id, "UnsortedSegmentSum")) RewriteSum(id);
      if (graph_.Is(id, "_ApplyAdamFromRows") || graph_.Is(id, "_ResourceApplyAdamFromRows")) {
        RewriteAdam(id);
      }
      if (GathersRowsOfVariable(id)) RewriteGather(id);
    }
    // Only now, since the optimizers of two tables may share a Unique.
    for (const auto& [from, to] : replaced_ids_) graph_.Redirect(from, to);
  }

 private:
  // The same numbers in the same order, whatever their shape.
  Endpoint Flattened(Endpoint ids) const {
    for (ids = graph_.Origin(ids); graph_.Is(ids.node, "Reshape");) {
      ids = graph_.Origin(graph_[ids.node].inputs[0]);
    }
    return ids;
  }

  // Whether `rows` is x / n and `shards` is x % n, for distinct x.
  bool AreRowsByMod(Endpoint rows, Endpoint shards) const {
    rows = graph_.Origin(rows);
    shards = graph_.Origin(shards);
    if (graph_.Is(shards.node, "Cast")) shards = graph_.Origin(graph_[shards.node].inputs[0]);
    if (!graph_.Is(rows.node, "FloorDiv") || !graph_.Is(shards.node, "FloorMod")) return false;
    const std::vector<Endpoint>& quotient = graph_[rows.node].inputs;
    const std::vector<Endpoint>& remainder = graph_[shards.node].inputs;
    const std::optional<int64_t> count = graph_.IntegerAt(quotient[1]);
    return count > 0 && count <= INT32_MAX && count == graph_.IntegerAt(remainder[1]) &&
           graph_.Origin(quotient[0]) == graph_.Origin(remainder[0]) && IsOfUnique(quotient[0]);
  }

  bool IsOfUnique(Endpoint ids) const {
    ids = Flattened(ids);
    return ids.index == 0 && graph_.Is(ids.node, "Unique");
  }

  bool AreDistinct(Endpoint ids) const {
    const int source = Flattened(ids).node;
    if (!graph_.Is(source, "DynamicPartition")) return IsOfUnique(ids);
    return IsOfUnique(graph_[source].inputs[0]) ||
           AreRowsByMod(graph_[source].inputs[0], graph_[source].inputs[1]);
  }

  bool IsLengthOf(Endpoint length, Endpoint vector) const {
    const Node& node = graph_[length.node];
    if (!node.control_inputs.empty()) return false;
    if (graph_.Is(length.node, "Size")) return node.inputs[0] == vector;
    if (!graph_.Is(length.node, "StridedSlice")) return false;
    const int shape = node.inputs[0].node;
    return graph_.Is(shape, "Shape") && graph_[shape].inputs[0] == vector &&
           graph_[shape].control_inputs.empty() && node.attrs["shrink_axis_mask"].AsInt() == 1 &&
           node.attrs["ellipsis_mask"].AsInt() == 0 && node.attrs["new_axis_mask"].AsInt() == 0 &&
           graph_.IntegerAt(node.inputs[1]) == 0 && graph_.IntegerAt(node.inputs[3]) == 1;
  }

  // The task that makes `ids`, if their repeats can be found there before they go to `task`.
  std::optional<int> SenderOf(Endpoint ids, int task) const {
    const int sender = graph_[ids.node].task;
    if (sender == task || graph_.IsSpared(sender) || graph_.IsRefVariable(Flattened(ids)) ||
        graph_.ConstantAt(ids) != nullptr) {
      return std::nullopt;
    }
    return sender;
  }

  // A look-up and its gradient share this node, although the second has its ids as a vector.
  int DistinctOf(Endpoint ids, int task) {
    const auto [found, is_new] = distinct_.try_emplace({ids, task});
    if (is_new)
      found->second = graph_.Add("_DistinctIds", {{"T", graph_.TypeOf(ids)}}, {ids}, task);
    return found->second;
  }

  Attrs TypesOf(Endpoint rows, Endpoint ids) const {
    return {{"T", graph_.TypeOf(rows)}, {"Tindices", graph_.TypeOf(ids)}};
  }

  // The input of the Reshape that makes `ids`, if the two are always live together.
  Endpoint BeforeFlattening(Endpoint ids) const {
    const auto is_plain = [&](Endpoint output, std::string_view op) {
      return graph_.Is(output.node, op) && graph_[output.node].control_inputs.empty();
    };
    if (!is_plain(ids, "Reshape")) return ids;
    const Endpoint source = graph_[ids.node].inputs[0];
    Endpoint shape = graph_[ids.node].inputs[1];
    if (is_plain(shape, "ExpandDims") && is_plain(graph_[shape.node].inputs[1], "Const")) {
      shape = graph_[shape.node].inputs[0];
    }
    const bool is_live = is_plain(shape, "Const") ||
                         (is_plain(shape, "Size") && graph_[shape.node].inputs[0] == source);
    return is_live && graph_[source.node].task == graph_[ids.node].task ? source : ids;
  }

  // The inputs of a _SumRepeatedRows, the last of which is the distinct ids.
  std::vector<Endpoint> SumInputs(Endpoint rows, Endpoint ids, int task) {
    const int distinct = DistinctOf(BeforeFlattening(ids), task);
    return {rows, ids, {distinct, 1}, {distinct, 0}};
  }

  // An optimizer sums a sparse gradient's rows by the Unique of their indices.
  void RewriteSum(int sum) {
    const Endpoint rows = graph_[sum].inputs[0];
    const Endpoint places = graph_[sum].inputs[1];
    const Endpoint distinct{places.node, 0};
    if (!graph_.Is(places.node, "Unique") || places.index != 1 ||
        !kIndexTypes.Has(graph_.TypeOf(distinct)) || !graph_[places.node].control_inputs.empty() ||
        !IsLengthOf(graph_[sum].inputs[2], distinct) || graph_.IsRefVariable(rows)) {
      return;
    }
    const Endpoint ids = graph_[places.node].inputs[0];
    Attrs attrs = TypesOf(rows, ids);
    if (AreDistinct(ids) && !graph_.IsSpared(graph_[sum].task)) {
      graph_.Replace(sum, "_RowForEachId", std::move(attrs), {rows, ids});
      replaced_ids_.try_emplace(distinct, ids);
      return;
    }
    const std::optional<int> sender = SenderOf(ids, graph_[sum].task);
    if (sender != graph_[rows.node].task || !graph_[sum].control_inputs.empty()) return;
    const std::vector<Endpoint> inputs = SumInputs(rows, ids, *sender);
    attrs.Set("needs_vector", true);
    graph_.Replace(sum, "_SumRepeatedRows", std::move(attrs), inputs);
    graph_.SetTask(sum, *sender);
    replaced_ids_.try_emplace(distinct, inputs.back());
    // A growing table's counts are then found there too.
    for (const GraphEditor::Use use : std::vector(graph_.UsesOf(places.node))) {
      if (graph_.Is(use.node, "ShoalCountIds") && use.input == 1 &&
          graph_[use.node].task == *sender && graph_.TypeOf(places) == DType::kInt32) {
        graph_.SetInput(use.node, 1, inputs[2]);
      }
    }
  }

  // Its last inputs are the rows, their ids and the size of the table.
  void RewriteAdam(int update) {
    const int first = static_cast<int>(graph_[update].inputs.size()) - 3;
    const Endpoint rows = graph_[update].inputs[first];
    const Endpoint ids = graph_[update].inputs[first + 1];
    const std::optional<int> sender = SenderOf(ids, graph_[update].task);
    if (sender != graph_[rows.node].task || AreDistinct(ids) || graph_.IsRefVariable(rows)) return;
    const std::vector<Endpoint> inputs = SumInputs(rows, ids, *sender);
    graph_.SetInput(update, first,
                    {graph_.Add("_SumRepeatedRows", TypesOf(rows, ids), inputs, *sender), 0});
    graph_.SetInput(update, first + 1, inputs.back());
  }

  bool GathersRowsOfVariable(int id) const {
    const Node& node = graph_[id];
    const bool has_axis = graph_.Is(id, "GatherV2");
    if (!has_axis && !graph_.Is(id, "Gather") && !graph_.Is(id, "ResourceGather")) return false;
    const AttrValue* batch_dims = node.attrs.Find("batch_dims");
    return (batch_dims == nullptr || batch_dims->AsInt() == 0) &&
           (!has_axis || graph_.IntegerAt(node.inputs[2]) == 0) &&
           (graph_.Is(id, "ResourceGather") || graph_.IsRefVariable(node.inputs[0]));
  }

  void RewriteGather(int gather) {
    const Endpoint ids = graph_[gather].inputs[1];
    const std::optional<int> sender = SenderOf(ids, graph_[gather].task);
    const auto goes_back = [&](GraphEditor::Use use) {
      return use.input == GraphEditor::Use::kControl || graph_[use.node].task == sender;
    };
    if (!sender || AreDistinct(ids) || !std::ranges::all_of(graph_.UsesOf(gather), goes_back))
      return;
    const int distinct = DistinctOf(ids, *sender);
    graph_.SetInput(gather, 1, {distinct, 2});
    const Endpoint rows{gather, 0};
    graph_.Redirect(rows, {graph_.Add("_RepeatRows", {{"T", graph_.TypeOf(rows)}},
                                      {rows, {distinct, 3}}, *sender)});
  }

  GraphEditor& graph_;
  // What stands for the first output of an optimizer's Unique.
  std::map<Endpoint, Endpoint> replaced_ids_;
  // By ids and task.
  std::map<std::pair<Endpoint, int>, int> distinct_;
};

}  // namespace

void RemoveRepeatedIds(GraphEditor& graph) { RepeatRemover(graph).Run(); }

}  // namespace shoal
