#include "ops/tables/table_attrs.h"

namespace shoal {
namespace {

constexpr std::pair<const char*, int64_t TableSpec::*> kIntegerAttrs[] = {
    {"dim", &TableSpec::dim},
    {"shard", &TableSpec::shard},
    {"num_shards", &TableSpec::num_shards},
    {"min_count", &TableSpec::min_count},
    {"filter_counters", &TableSpec::filter_counters},
    {"filter_hashes", &TableSpec::filter_hashes},
    {"steps_to_live", &TableSpec::steps_to_live},
    {"max_bytes", &TableSpec::max_bytes},
};
constexpr std::pair<const char*, double TableSpec::*> kFloatAttrs[] = {
    {"unadmitted_value", &TableSpec::unadmitted_value},
    {"l2_threshold", &TableSpec::l2_threshold},
};

}  // namespace

OpBuilder WithTableAttrs(OpBuilder op) {
  const TableSpec usual;
  for (const auto& [name, field] : kIntegerAttrs) op.Attr(name, usual.*field);
  for (const auto& [name, field] : kFloatAttrs) op.Attr(name, usual.*field);
  return op.Attr("evicts_oldest", usual.evicts_oldest).TypeAttr("dtype", kFloatTypes);
}

Result<TableSpec> SpecFromAttrs(const Attrs& attrs) {
  TableSpec spec = {.dtype = attrs["dtype"].AsType(),
                    .evicts_oldest = attrs["evicts_oldest"].AsBool()};
  for (const auto& [name, field] : kIntegerAttrs) spec.*field = attrs[name].AsInt();
  for (const auto& [name, field] : kFloatAttrs) spec.*field = attrs[name].AsFloat();
  SHOAL_RETURN_IF_ERROR(spec.Check());
  return spec;
}

Attrs AttrsFromSpec(const TableSpec& spec) {
  Attrs attrs = {{"dtype", spec.dtype}, {"evicts_oldest", spec.evicts_oldest}};
  for (const auto& [name, field] : kIntegerAttrs) attrs.Set(name, spec.*field);
  for (const auto& [name, field] : kFloatAttrs) attrs.Set(name, spec.*field);
  return attrs;
}

}  // namespace shoal
