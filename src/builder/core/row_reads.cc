#include "builder/core/row_reads.h"

#include <algorithm>
#include <cstdlib>
#include <initializer_list>
#include <unordered_set>

#include "builder/core/state.h"
#include "kernel/fused_node.h"
#include "ops/builtin_ops.h"
#include "tensor/elements.h"

namespace shoal::builder {
namespace {

bool IsAnyOf(const Operation& op, std::initializer_list<std::string_view> types) {
  return std::find(types.begin(), types.end(), op.type()) != types.end();
}

bool IsVariableNode(const Operation& op) {
  return IsAnyOf(op, {"VariableV2", "Variable", "VarHandleOp"});
}

PartialShape ShapeOfVariable(const Operation& variable) {
  return variable.attrs()["shape"].AsShape();
}

int64_t RowCount(const Output& tensor) {
  const PartialShape shape = tensor.shape();
  return shape.has_rank() && shape.rank() > 0 ? shape.dim(0) : kUnknownDim;
}

// Whether its outputs are its first input, perhaps in another type, branch or loop.
bool PassesOn(const Operation& op) {
  const OpRole role = NodeOf(op).op->role;
  return role == OpRole::kIdentity || role == OpRole::kSwitch || role == OpRole::kMerge ||
         role == OpRole::kEnter || role == OpRole::kExit || role == OpRole::kNextIteration ||
         IsAnyOf(op, {"ReadVariableOp", "Cast", "StopGradient", "EnsureShape", "CheckNumerics"});
}

Output Origin(Output tensor) {
  while (PassesOn(tensor.op()) && NodeOf(tensor).op->role != OpRole::kMerge) {
    tensor = tensor.op().input(0);
  }
  return tensor;
}

// Whether each row of its output comes from the same row of its inputs, if their counts agree.
bool WorksRowByRow(const Operation& op) {
  return FusedRoleOf(op.type(), op.attrs(), BuiltinOps()) == FusedRole::kMap ||
         IsAnyOf(op, {"AddN", "Select", "SelectV2", "ClipByValue", "Reshape", "ConcatV2"});
}

// Whether it changes the variable, or the accumulator, that is its first input.
bool IsUpdate(const Operation& op) {
  const auto& inputs = NodeOf(op).op->inputs;
  if (inputs.empty() || op.num_inputs() < 2 || PassesOn(op)) return false;
  return inputs[0].type.is_ref || (inputs[0].type.fixed == DType::kResource && !op.num_outputs());
}

bool LooksAtNoElement(const Operation& op) {
  return IsAnyOf(op, {"Shape", "ShapeN", "Size", "Rank", "VariableShape", "ZerosLike", "OnesLike",
                      "IsVariableInitialized", "VarIsInitializedOp", "DisableCopyOnRead"});
}

bool IsReduction(const Operation& op) {
  return IsAnyOf(op, {"Sum", "Mean", "Max", "Min", "Prod", "All", "Any", "EuclideanNorm"});
}

// Empty if its axes are not known.
std::optional<bool> ReducesRows(const Operation& reduction) {
  if (const PartialShape shape = reduction.output().shape(); shape.has_rank() && !shape.rank()) {
    return true;
  }
  const PartialShape input = reduction.input(0).shape();
  const std::optional<Tensor> axes = ConstantValue(reduction.input(1));
  if (!axes || !input.has_rank()) return std::nullopt;
  const std::vector<int64_t> reduced = Indices(*axes);
  return std::any_of(reduced.begin(), reduced.end(),
                     [&](int64_t axis) { return axis == 0 || axis == -input.rank(); });
}

bool GathersRowsOf(const Operation& op, const Output& table) {
  if (op.num_inputs() < 2 || op.input(0) != table) return false;
  if (op.type() != "GatherV2") return IsAnyOf(op, {"Gather", "ResourceGather"});
  const std::optional<Tensor> axis = ConstantValue(op.input(2));
  return axis && IndexAt(*axis) == 0;
}

// Whether `tensor` is `type`(anything, `number`).
bool IsOpWith(const Output& tensor, std::string_view type, int64_t number) {
  const Operation op = Origin(tensor).op();
  if (op.type() != type) return false;
  const std::optional<Tensor> operand = ConstantValue(Origin(op.input(1)));
  return operand && operand->size() == 1 &&
         (operand->dtype() == DType::kInt32 || operand->dtype() == DType::kInt64) &&
         IndexAt(*operand) == number;
}

// Whether `tensor` is a quotient, or a choice among values of which one is.
bool IsQuotient(const Output& tensor, int depth = 4) {
  const Operation op = Origin(tensor).op();
  if (op.type() == "FloorDiv") return true;
  if (depth == 0 || !IsAnyOf(op, {"Maximum", "Select", "SelectV2"})) return false;
  const std::vector<Output> inputs = op.inputs();
  return std::any_of(inputs.begin(), inputs.end(),
                     [&](const Output& input) { return IsQuotient(input, depth - 1); });
}

// The order that a look-up assumes, if `indices` are the rows that it has dealt to `part`.
int64_t OrderOfLookup(const Output& indices, const TablePart& part) {
  const Output dealt = Origin(indices);
  const Operation deal = dealt.op();
  if (deal.type() != "DynamicPartition") return kUnknownRowOrder;
  const int64_t count = deal.num_outputs();
  if (count > part.table_rows ||
      ModShards{part.table_rows, count}.RowsOf(dealt.index()) != part.rows) {
    return kUnknownRowOrder;
  }
  if (IsOpWith(deal.input(1), "FloorMod", count) && IsOpWith(deal.input(0), "FloorDiv", count)) {
    return count;
  }
  return IsQuotient(deal.input(1)) ? 1 : kUnknownRowOrder;
}

// Whether all that follows from `start` ends in updates of variables of about the part's size, as
// the rows that an optimizer reads do. Shards differ by a row at most.
bool OnlyFeedsUpdates(const Operation& start, const TablePart& part) {
  const auto fits = [&](const PartialShape& shape) {
    return shape.has_rank() && shape.rank() > 0 && shape.dim(0) != kUnknownDim &&
           std::abs(shape.dim(0) - part.rows.length) <= 1;
  };
  std::unordered_set<Operation> seen = {start};
  for (std::vector<Operation> stack = {start}; !stack.empty();) {
    const Operation op = stack.back();
    stack.pop_back();
    if (IsUpdate(op)) {
      const Operation updated = VariableBehind(op.input(0));
      if (updated && !fits(ShapeOfVariable(updated))) return false;
      continue;
    }
    // The norm of a gradient, for clipping.
    if (op.type() == "L2Loss" && fits(op.input(0).shape())) continue;
    bool is_used = false;
    for (const Output& output : op.outputs()) {
      for (const Operation& consumer : output.consumers()) {
        if (LooksAtNoElement(consumer)) continue;
        is_used = true;
        if (seen.insert(consumer).second) stack.push_back(consumer);
      }
    }
    if (!is_used) return false;
  }
  return true;
}

// A cheap test that rules out most of a model's variables.
bool ReachesGather(const Operation& variable) {
  std::unordered_set<Operation> seen;
  for (std::vector<Output> stack = {variable.output()}; !stack.empty();) {
    const Output tensor = stack.back();
    stack.pop_back();
    for (const Operation& op : tensor.consumers()) {
      if (GathersRowsOf(op, tensor)) return true;
      if (!PassesOn(op) || !seen.insert(op).second) continue;
      for (const Output& output : op.outputs()) stack.push_back(output);
    }
  }
  return false;
}

// Follows a part's rows through the graph for as long as they keep their places.
class RowTracer {
 public:
  explicit RowTracer(const TablePart& part) : part_(part) {}

  RowReads Trace() {
    if (part_.has_all_rows() && !ReachesGather(part_.variable)) return reads_;
    Follow(part_.variable.output(), false);
    while (!pending_.empty()) {
      const Rows rows = pending_.back();
      pending_.pop_back();
      const std::vector<Operation> consumers = rows.tensor.consumers();
      // A joined table that nothing uses is there to be fetched.
      if (rows.is_joined && consumers.empty()) reads_.has_other_reads = true;
      for (const Operation& op : consumers) Visit(op, rows);
    }
    return reads_;
  }

 private:
  // A tensor that has the part's rows or, once it is joined with the other parts, the table's.
  struct Rows {
    Output tensor;
    bool is_joined = false;
  };

  void Follow(const Output& tensor, bool is_joined) {
    if (seen_.insert(tensor).second) pending_.push_back({tensor, is_joined});
  }

  void Visit(const Operation& op, const Rows& rows) {
    if (LooksAtNoElement(op) || IsAnyOf(op, {"SaveV2", "ShoalMarkChanges", "ShoalSaveChanges",
                                             "L2Loss", "HistogramSummary"})) {
      return;
    }
    if (PassesOn(op)) {
      const int count = NodeOf(op).op->role == OpRole::kSwitch ? op.num_outputs() : 1;
      for (int i = 0; i < count; ++i) Follow(op.output(i), rows.is_joined);
      return;
    }
    if (GathersRowsOf(op, rows.tensor)) {
      const bool by_id = rows.is_joined || part_.has_all_rows();
      const int64_t order = by_id ? 1 : OrderOfLookup(op.input(1), part_);
      if (order != kUnknownRowOrder) return NoteLookup(order);
    } else if (IsUpdate(op) && !rows.is_joined) {
      if (op.input(0) == rows.tensor && op.num_outputs() == 1) Follow(op.output(), false);
      return;
    } else if (IsReduction(op)) {
      if (const std::optional<bool> reduces_rows = ReducesRows(op)) {
        if (!*reduces_rows) Follow(op.output(), rows.is_joined);
        return;
      }
    } else if (WorksRowByRow(op)) {
      const int64_t count = RowCount(op.output());
      if (count == RowCount(rows.tensor) && count != kUnknownDim) {
        return Follow(op.output(), rows.is_joined);
      }
      if (op.type() == "ConcatV2" && count == part_.table_rows) return Follow(op.output(), true);
    }
    if (!reads_.has_other_reads && !OnlyFeedsUpdates(op, part_)) reads_.has_other_reads = true;
  }

  // Where `mod` and `div` look-ups share a table, the latter count as other reads.
  void NoteLookup(int64_t order) {
    if (reads_.mod_shards != kUnknownRowOrder && reads_.mod_shards != order) {
      reads_.has_other_reads = true;
    }
    reads_.mod_shards = std::max(reads_.mod_shards, order);
  }

  const TablePart part_;
  RowReads reads_;
  std::unordered_set<Output> seen_;
  std::vector<Rows> pending_;
};

bool IsAnotherOfSameShape(const Operation& other, const Operation& variable) {
  return other && other != variable && IsVariableNode(other) &&
         ShapeOfVariable(other) == ShapeOfVariable(variable);
}

// A slot may hold less for each row than its primary does.
bool IsAnotherOfSameRows(const Operation& other, const Operation& variable) {
  if (IsAnotherOfSameShape(other, variable)) return true;
  if (!other || other == variable || !IsVariableNode(other)) return false;
  const PartialShape theirs = ShapeOfVariable(other);
  const PartialShape ours = ShapeOfVariable(variable);
  return theirs.rank() > 0 && ours.rank() > 0 && ours.dim(0) != kUnknownDim &&
         ours.dim(0) == theirs.dim(0);
}

// Optimizers and moving averages name their state "<primary>/<name>", after any variable scope.
Operation PrimaryByName(const Operation& variable) {
  const Graph graph = variable.graph();
  const std::string_view name = variable.name();
  for (size_t end = name.rfind('/'); end != std::string_view::npos && end > 0;
       end = name.rfind('/', end - 1)) {
    for (size_t begin = 0; begin < end; begin = name.find('/', begin) + 1) {
      const Operation other = graph.FindOperation(name.substr(begin, end - begin));
      if (IsAnotherOfSameRows(other, variable)) return other;
    }
  }
  return {};
}

// A copy or an average that a program keeps by hand is assigned a short expression of its primary.
Operation PrimaryByAssignment(const Operation& variable) {
  constexpr int kMaxNodes = 32;
  std::vector<Output> stack;
  for (const Operation& op : variable.output().consumers()) {
    if (IsUpdate(op) && op.type().starts_with("Assign")) stack.push_back(op.input(1));
    for (int budget = kMaxNodes; budget > 0 && !stack.empty(); --budget) {
      const Operation source = Origin(stack.back()).op();
      stack.pop_back();
      if (IsAnotherOfSameShape(source, variable)) return source;
      if (!WorksRowByRow(source)) continue;
      for (const Output& input : source.inputs()) stack.push_back(input);
    }
    stack.clear();
  }
  return {};
}

}  // namespace

RowReads HowRowsAreRead(const TablePart& part) {
  const RowReads own = RowTracer(part).Trace();
  if (own.mod_shards != kUnknownRowOrder) return own;
  for (const Operation& primary : PrimariesOf(part.variable)) {
    const RowReads inherited = RowTracer(TablePart{primary, part.table_rows, part.rows}).Trace();
    if (inherited.mod_shards != kUnknownRowOrder) return inherited;
  }
  return own;
}

std::vector<Operation> PrimariesOf(const Operation& variable) {
  // An average of a slot is as far as programs go.
  constexpr size_t kMaxDepth = 3;
  std::vector<Operation> primaries;
  for (Operation last = variable; primaries.size() < kMaxDepth;) {
    const Operation named = PrimaryByName(last);
    last = named ? named : PrimaryByAssignment(last);
    if (!last || last == variable) break;
    primaries.push_back(last);
  }
  return primaries;
}

Operation VariableBehind(const Output& tensor) {
  const Operation origin = Origin(tensor).op();
  return IsVariableNode(origin) ? origin : Operation();
}

}  // namespace shoal::builder
