// Embedding tables that grow. The gathers, scatters and sparse optimizers of resource variables
// take their handles too.

#include <algorithm>
#include <memory>

#include "base/scratch.h"
#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "ops/support/handle_kernel.h"
#include "ops/tables/families.h"
#include "ops/tables/table_attrs.h"
#include "state/growing/eviction.h"
#include "state/growing/growing_table.h"
#include "state/growing/table_snapshot.h"
#include "state/step_resource.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

Status TableHandleShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const TableSpec spec, SpecFromAttrs(context.attrs()));
  context.set_handle_shapes(0, {PartialShape{kUnknownDim, spec.dim}});
  return ScalarOutputs(context);
}

class TableHandle final : public HandleKernel {
 public:
  explicit TableHandle(const KernelNode& /*node*/) {}

 private:
  Result<std::shared_ptr<Resource>> Open(const KernelNode& node) const override {
    SHOAL_ASSIGN_OR_RETURN(const ResourceKey key, node.KeyFromAttrs(GrowingTable::kKind));
    return node.scope->shared->FindOrCreate(key, [] { return std::make_shared<GrowingTable>(); });
  }
};

std::shared_ptr<GrowingTable> Share(GrowingTable& table) {
  return std::static_pointer_cast<GrowingTable>(table.shared_from_this());
}

class SlotHandle final : public Kernel {
 public:
  explicit SlotHandle(const KernelNode& node) : name_(node.attrs["slot"].AsString()) {
    if (name_.empty()) throw Error(InvalidArgument("a slot needs a name"));
  }

  Status Compute(KernelContext& context) override {
    SHOAL_ASSIGN_OR_RETURN(GrowingTable * table, context.InputResource<GrowingTable>(0));
    const auto last = last_.Lock();
    if (last->table != table) {
      const ResourceKey key = {table->key().container, std::string(TableSlot::kKind),
                               StrCat(table->key().name, ':', name_)};
      const auto make = [&] { return std::make_shared<TableSlot>(Share(*table), name_); };
      *last = {table, context.node().scope->shared->FindOrCreate(key, make)->MakeHandle()};
    }
    context.SetOutput(0, last->handle);
    return OkStatus();
  }

 private:
  // The handle keeps the slot in its store, and the slot keeps the table.
  struct Opened {
    const GrowingTable* table = nullptr;
    Tensor handle;
  };

  const std::string name_;
  Guarded<Opened> last_;
};

Status InitializeTable(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(GrowingTable * table, context.InputResource<GrowingTable>(0));
  SHOAL_ASSIGN_OR_RETURN(const TableSpec spec, SpecFromAttrs(context.attrs()));
  return table->Replace(
      std::make_shared<SharedContents>(table->key().name, spec, context.input(1)));
}

Status InitializeSlot(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const TableSlot* slot, context.InputResource<TableSlot>(0));
  return slot->table().InitializeSlot(std::string(slot->slot_name()), context.input(1));
}

Status ForUpdateShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 2, "the step"));
  return SameAsInput(context);
}

Status ForUpdate(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(GrowingTable * table, context.InputResource<GrowingTable>(0));
  const auto view = std::make_shared<TableForUpdate>(
      Share(*table), ScratchIndices(context.input(1)), IndexAt(context.input(2)));
  context.SetOutput(0, AddStepResource(context, "update", view));
  return OkStatus();
}

Status CountIds(KernelContext& context) {
  const Tensor& weights = context.input(2);
  if (weights.size() != 0 && weights.size() != context.input(1).size()) {
    return InvalidArgument("there are ", weights.size(), " counts for ", context.input(1).size(),
                           " ids");
  }
  const int64_t distinct = context.input(0).size();
  SHOAL_ASSIGN_OR_RETURN(const IndexList places,
                         CheckedIndices(context.input(1), distinct, "places"));
  Tensor counts = Tensor::Zeros(DType::kInt32, {distinct});
  auto* const totals = counts.mutable_data<uint32_t>();
  if (weights.size() == 0) {
    for (const int64_t place : places) ++totals[place];
  } else {
    for (size_t i = 0; i < places.size(); ++i) totals[places[i]] += weights.data<uint32_t>()[i];
  }
  context.SetOutput(0, std::move(counts));
  return OkStatus();
}

Status UsageShape(ShapeContext& context) {
  context.set_output(0, context.input(1));
  context.set_output(1, context.input(1));
  return OkStatus();
}

Status ReadUsage(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const TableColumn* column, context.InputResource<TableColumn>(0));
  SHOAL_ASSIGN_OR_RETURN(const auto contents, column->table().contents());
  const KeyUsage usage = contents->Read()->UsageOf(ScratchIndices(context.input(1)));
  context.SetOutput(0, Tensor::Of<int64_t>(context.input(1).shape(), usage.versions));
  context.SetOutput(1, Tensor::Of<int64_t>(context.input(1).shape(), usage.counts));
  return OkStatus();
}

Status ExportRowsShape(ShapeContext& context) {
  for (const int output : {0, 2, 3}) context.set_output(output, {kUnknownDim});
  context.set_output(1, HeldShape(context, 0));
  return OkStatus();
}

Status ExportRows(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const TableColumn* source, context.InputResource<TableColumn>(0));
  SHOAL_ASSIGN_OR_RETURN(const auto contents, source->table().contents());
  SHOAL_ASSIGN_OR_RETURN(const int column, source->ColumnIn(*contents->Read()));
  const TableSpec& spec = contents->spec();
  if (spec.dtype != OutputType(context, 1)) {
    return InvalidArgument("the table holds ", spec.dtype, ", not ", OutputType(context, 1));
  }
  TableSnapshot snapshot(contents, {column});
  const int64_t most = snapshot.counts().rows;
  Tensor outputs[] = {{DType::kInt64, {most}},
                      {spec.dtype, {most, spec.dim}},
                      {DType::kInt64, {most}},
                      {DType::kInt64, {most}}};
  int64_t count = 0;
  for (RowBatch batch; snapshot.Next(batch); count += std::ssize(batch.rows.keys)) {
    const std::string& values = batch.columns.front();
    values.copy(MutableBytesOf(outputs[1]) + count * spec.row_bytes(), values.size());
    std::ranges::copy(batch.rows.keys, outputs[0].mutable_data<int64_t>() + count);
    std::ranges::copy(batch.rows.versions, outputs[2].mutable_data<int64_t>() + count);
    std::ranges::copy(batch.rows.counts, outputs[3].mutable_data<int64_t>() + count);
  }
  for (int i = 0; i < context.num_outputs(); ++i) context.SetOutput(i, outputs[i].Rows(0, count));
  return OkStatus();
}

Status EvictRows(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const GrowingTable* table, context.InputResource<GrowingTable>(0));
  SHOAL_ASSIGN_OR_RETURN(const auto contents, table->contents());
  context.SetOutput(0, Tensor::Scalar(Evict(*contents)));
  return OkStatus();
}

// For an op that passes over a whole table, whose inputs say nothing of its size.
int64_t PassOverTableCost(const KernelContext& /*context*/) { return INT32_MAX; }

}  // namespace

void DefineGrowingTableOps(OpRegistry& ops) {
  const auto on_table = [&](const char* name, std::string_view doc) {
    return ops.Define(name, doc).Origin(OpOrigin::kShoal).In("table", DType::kResource).Stateful();
  };
  WithTableAttrs(ops.Define("ShoalEmbeddingTable", "The handle of one shard of a growing table."))
      .Origin(OpOrigin::kShoal)
      .Out("resource", DType::kResource)
      .Attr("container", "")
      .Attr("shared_name", "")
      .Attr("is_partitioned", false)
      .DeclaresVariable()
      .Shape(TableHandleShape)
      .Cpu<TableHandle>()
      .ConstantCost()
      .KernelChecksShapes();
  on_table("ShoalEmbeddingSlot", "The handle of an optimizer's state in a growing table's rows.")
      .Out("resource", DType::kResource)
      .Attr("slot", AttrKind::kString)
      .Effects(OpEffects::kReadsState)
      .Shape(SameAsInput)
      .Cpu<SlotHandle>()
      .ConstantCost()
      .KernelChecksShapes();
  WithTableAttrs(on_table("ShoalInitializeEmbedding",
                          "Empties a growing table; key k will start as initial row k mod n."))
      .In("initial_rows", "dtype")
      .Shape(ScalarOutputs)
      .Cpu(InitializeTable)
      .Cost(PassOverTableCost);
  on_table("ShoalInitializeEmbeddingSlot", "Sets a slot in the rows so far and those to come.")
      .In("initial_row", "dtype")
      .TypeAttr("dtype", kFloatTypes)
      .Shape(ScalarOutputs)
      .Cpu(InitializeSlot)
      .Cost(PassOverTableCost);
  on_table("ShoalEmbeddingForUpdate",
           "A handle through which an update also records each key's count, and the step.")
      .In("counts", DType::kInt32)
      .In("step", DType::kInt64)
      .Out("resource", DType::kResource)
      .Effects(OpEffects::kReadsState)
      .Shape(ForUpdateShape)
      .Cpu(ForUpdate);
  ops.Define("ShoalCountIds", "Adds up `counts`, or ones, by the two outputs of a Unique.")
      .Origin(OpOrigin::kShoal)
      .In("distinct", "T")
      .In("places", "Tindices")
      .In("counts", DType::kInt32)
      .Out("totals", DType::kInt32)
      .TypeAttr("T", kIndexTypes)
      .TypeAttr("Tindices", kIndexTypes)
      .Shape(SameAsInput)
      .Cpu(CountIds)
      .KernelChecksShapes();
  on_table("ShoalEmbeddingUsage", "Each key's last step, and how often updates have had it.")
      .In("keys", "Tindices")
      .Out("versions", DType::kInt64)
      .Out("counts", DType::kInt64)
      .TypeAttr("Tindices", kIndexTypes)
      .Effects(OpEffects::kReadsState)
      .Shape(UsageShape)
      .Cpu(ReadUsage);
  on_table("ShoalEmbeddingExport", "All the rows of a growing table, or of one of its slots.")
      .Out("keys", DType::kInt64)
      .Out("values", "dtype")
      .Out("versions", DType::kInt64)
      .Out("counts", DType::kInt64)
      .TypeAttr("dtype", kFloatTypes)
      .Effects(OpEffects::kReadsState)
      .Shape(ExportRowsShape)
      .Cpu(ExportRows)
      .Cost(PassOverTableCost);
  on_table("ShoalEmbeddingEvict", "Evicts what a growing table's options ask for, and counts it.")
      .Out("evicted", DType::kInt64)
      .Shape(ScalarOutputs)
      .Cpu(EvictRows)
      .Cost(PassOverTableCost);
}

}  // namespace shoal
