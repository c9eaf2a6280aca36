// The ops that create and use look-up tables.

#include <algorithm>
#include <memory>

#include "graph/streamed_save.h"
#include "kernel/array_shapes.h"
#include "kernel/bound_kernel.h"
#include "kernel/op_registry.h"
#include "ops/lookup/families.h"
#include "ops/support/handle_kernel.h"
#include "state/dense_lookup_table.h"
#include "state/step_resource.h"
#include "tensor/elements.h"
#include "tensor/storage.h"

namespace shoal {
namespace {

using TableKind = LookupSpec::Kind;

constexpr TypeSet kTableKeyTypes = kIndexTypes | TypeSet{DType::kString};
constexpr TypeSet kTableValueTypes = kPlainTypes | TypeSet{DType::kString};

LookupSpec TableSpec(TableKind kind, const Attrs& attrs) {
  const AttrValue* shape = attrs.Find("value_shape");
  const bool has_shape = kind != TableKind::kFixed && shape != nullptr;
  return {kind, attrs["key_dtype"].AsType(), attrs["value_dtype"].AsType(), Shape(),
          has_shape ? shape->AsShape().ToShape() : Shape()};
}

Result<std::shared_ptr<Resource>> OpenTable(const KernelNode& node, const LookupSpec& spec,
                                            ResourceStore::Factory make) {
  SHOAL_ASSIGN_OR_RETURN(const ResourceKey key, node.KeyFromAttrs(LookupTable::kKind));
  const bool is_shared =
      node.attrs["use_node_name_sharing"].AsBool() || !node.attrs["shared_name"].AsString().empty();
  ResourceStore& store = is_shared ? *node.scope->shared : *node.scope->session;
  const auto table = std::static_pointer_cast<LookupTable>(store.FindOrCreate(key, make));
  if (table->spec() == spec) return table;
  return InvalidArgument("the shared table '", key.name, "' is ", table->spec(),
                         ", but this graph asks for ", spec);
}

template <TableKind kKind>
class TableHandle final : public HandleKernel {
 public:
  explicit TableHandle(const KernelNode& /*node*/) {}

 private:
  Result<std::shared_ptr<Resource>> Open(const KernelNode& node) const override {
    const LookupSpec spec = TableSpec(kKind, node.attrs);
    return OpenTable(node, spec, [&] { return std::make_shared<LookupTable>(spec); });
  }
};

// The table is made from inputs, so its handle cannot be kept from one run to the next.
Status DenseTableHandle(KernelContext& context) {
  const DenseLookupTable::Buckets buckets = {
      KeepInput(context.TakeInput(0)), KeepInput(context.TakeInput(1)),
      context.attrs()["initial_num_buckets"].AsInt(), context.attrs()["max_load_factor"].AsFloat()};
  SHOAL_RETURN_IF_ERROR(buckets.Check());
  LookupSpec spec = TableSpec(TableKind::kDense, context.attrs());
  spec.key_shape = buckets.empty_key.shape();
  const auto make = [&] { return std::make_shared<DenseLookupTable>(spec, buckets); };
  SHOAL_ASSIGN_OR_RETURN(const auto table, OpenTable(context.node(), spec, make));
  context.SetOutput(0, table->MakeHandle());
  return OkStatus();
}

// The handle has the shapes of a key and of a value.
Status TableHandleShape(ShapeContext& context) {
  const AttrValue* value = context.attrs().Find("value_shape");
  context.set_handle_shapes(0, {context.num_inputs() > 0 ? context.input(0) : PartialShape(),
                                value != nullptr ? value->AsShape() : PartialShape()});
  return ScalarOutputs(context);
}

Status FoundValuesShape(ShapeContext& context) {
  const std::vector<PartialShape> held = context.handle_shapes(0);
  const PartialShape keys = context.input(1);
  if (held.size() == 2 && held[0].has_rank() && keys.rank() >= held[0].rank()) {
    context.set_output(0, keys.Slice(0, keys.rank() - held[0].rank()).Concat(held[1]));
  }
  return OkStatus();
}

Status UnknownEntriesShape(ShapeContext& /*context*/) { return OkStatus(); }

Status FindInTable(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const LookupTable* table, context.InputResource<LookupTable>(0));
  SHOAL_ASSIGN_OR_RETURN(Tensor values, table->Find(context.input(1), context.input(2)));
  context.SetOutput(0, std::move(values));
  return OkStatus();
}

Status InsertIntoTable(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(LookupTable * table, context.InputResource<LookupTable>(0));
  return table->Insert(context.input(1), context.input(2));
}

Status RemoveFromTable(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(LookupTable * table, context.InputResource<LookupTable>(0));
  return table->Remove(context.input(1));
}

Status ImportTable(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(LookupTable * table, context.InputResource<LookupTable>(0));
  return table->Import(context.input(1), context.input(2));
}

Result<LookupTable*> TableToExport(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(LookupTable * table, context.InputResource<LookupTable>(0));
  const DType keys = context.attrs()["Tkeys"].AsType();
  const DType values = context.attrs()["Tvalues"].AsType();
  if (keys == table->spec().key_dtype && values == table->spec().value_dtype) return table;
  return InvalidArgument("'", table->key().name, "' is ", table->spec(), ", not one from ", keys,
                         " to ", values);
}

Status ExportTableDeferred(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(LookupTable * table, TableToExport(context));
  SHOAL_ASSIGN_OR_RETURN(LookupTable::DeferredExport all, table->ExportDeferred());
  context.SetOutput(0, std::move(all.keys));
  context.SetOutput(1, AddStepResource(context, kDeferredExportKind, all.values));
  return OkStatus();
}

Status ExportTable(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const LookupTable* table, TableToExport(context));
  SHOAL_ASSIGN_OR_RETURN(KeysAndValues all, table->Export());
  context.SetOutput(0, std::move(all.keys));
  context.SetOutput(1, std::move(all.values));
  return OkStatus();
}

Status SizeOfTable(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const LookupTable* table, context.InputResource<LookupTable>(0));
  context.SetOutput(0, Tensor::Scalar(table->size()));
  return OkStatus();
}

int64_t WholeTableCost(const KernelContext& /*context*/) { return INT32_MAX; }

// The executor takes any cost but 0 of an op on a resource's strings to be slow, as it cannot know
// their lengths. The table does know them.
template <bool kInserts>
int64_t CostOfKeys(const KernelContext& context) {
  const Tensor& handle = context.input(0);
  const auto* table =
      handle.dtype() == DType::kResource && handle.size() > 0
          ? dynamic_cast<const LookupTable*>(handle.data<ResourceHandle>()->resolved.get())
          : nullptr;
  if (table == nullptr) return WholeTableCost(context);
  const Tensor& keys = context.input(1);
  int64_t cost = table->CostOf(keys, kInserts) + static_cast<int64_t>(ContentBytes(keys) / 4);
  if (context.num_inputs() > 2) {
    const auto values = static_cast<int64_t>(ContentBytes(context.input(2)) / 4);
    // A default is copied for each key that is missing.
    const bool repeats = !kInserts && context.input(2).dtype() == DType::kString;
    cost += repeats ? MultiplySizes(values, keys.size()) : values;
  }
  return cost > kSlowCost ? cost : 0;
}

OpBuilder MakingTable(OpBuilder op) {
  return op.Out("table_handle", DType::kResource)
      .Attr("container", "")
      .Attr("shared_name", "")
      .Attr("use_node_name_sharing", false)
      .TypeAttr("key_dtype", kTableKeyTypes)
      .TypeAttr("value_dtype", kTableValueTypes)
      .Stateful()
      .Shape(TableHandleShape)
      .ConstantCost()
      .KernelChecksShapes();
}

OpBuilder OnTable(OpBuilder op) {
  return op.In("table_handle", DType::kResource)
      .Stateful()
      .Shape(ScalarOutputs)
      .KernelChecksShapes();
}

OpBuilder Exporting(OpBuilder op) {
  return OnTable(op)
      .Out("keys", "Tkeys")
      .TypeAttr("Tkeys", kTableKeyTypes)
      .TypeAttr("Tvalues", kTableValueTypes)
      .Shape(UnknownEntriesShape);
}

OpBuilder WithKeys(OpBuilder op, const char* type = "Tin") {
  return OnTable(op).In("keys", type).TypeAttr(type, kTableKeyTypes);
}

OpBuilder WithEntries(OpBuilder op, const char* key_type = "Tin", const char* value_type = "Tout") {
  return WithKeys(op, key_type).In("values", value_type).TypeAttr(value_type, kTableValueTypes);
}

}  // namespace

void DefineLookupTableOps(OpRegistry& ops) {
  MakingTable(ops.Define("HashTableV2", "A look-up table that is filled once."))
      .Effects(OpEffects::kNone)
      .Cpu<TableHandle<TableKind::kFixed>>();
  MakingTable(ops.Define("MutableHashTableV2", "A look-up table of scalars that steps may change."))
      .Cpu<TableHandle<TableKind::kMutable>>();
  MakingTable(
      ops.Define("MutableHashTableOfTensorsV2", "A mutable table whose values have a shape."))
      .Attr("value_shape", PartialShape())
      .Cpu<TableHandle<TableKind::kMutable>>();
  MakingTable(ops.Define("MutableDenseHashTableV2", "A mutable table that is exported as buckets."))
      .In("empty_key", "key_dtype")
      .In("deleted_key", "key_dtype")
      .Attr("value_shape", PartialShape())
      .Attr("initial_num_buckets", 131072)
      .Attr("max_load_factor", 0.8F)
      .Cpu(DenseTableHandle);

  WithKeys(ops.Define("LookupTableFindV2", "The value of each key, or else the default."))
      .In("default_value", "Tout")
      .Out("values", "Tout")
      .TypeAttr("Tout", kTableValueTypes)
      .Shape(FoundValuesShape)
      .Effects(OpEffects::kNone)
      .Cpu(FindInTable)
      .Cost(CostOfKeys<false>);
  WithEntries(ops.Define("LookupTableInsertV2", "Sets the values of some keys."))
      .Cpu(InsertIntoTable)
      .Cost(CostOfKeys<true>);
  WithKeys(ops.Define("LookupTableRemoveV2", "Removes those of the keys that the table has."))
      .Cpu(RemoveFromTable)
      .Cost(CostOfKeys<false>);
  WithEntries(ops.Define("LookupTableImportV2", "Replaces a table's contents."))
      .Cpu(ImportTable)
      .Cost(WholeTableCost);
  WithEntries(ops.Define("InitializeTableV2", "Fills a table."), "Tkey", "Tval")
      .Cpu(ImportTable)
      .Cost(WholeTableCost);
  Exporting(ops.Define("LookupTableExportV2", "All of a table's keys and values."))
      .Out("values", "Tvalues")
      .Cpu(ExportTable)
      .Cost(WholeTableCost);
  Exporting(ops.Define(std::string(kDeferredExportOp), "A table's keys, and its values to save."))
      .Origin(OpOrigin::kPlanner)
      .Out("values", DType::kResource)
      .Cpu(ExportTableDeferred)
      .Cost(WholeTableCost);
  OnTable(ops.Define("LookupTableSizeV2", "How many keys a table has."))
      .Out("size", DType::kInt64)
      .Effects(OpEffects::kNone)
      .Cpu(SizeOfTable);
}

}  // namespace shoal
