#pragma once

#include "kernel/op_registry.h"
#include "state/growing/table_spec.h"

// A TableSpec as attrs. The ops that give a table its contents have them as well as the op that
// declares it, so that a graph which only reads the table cannot change how it behaves.
namespace shoal {

OpBuilder WithTableAttrs(OpBuilder op);
// Fails as TableSpec::Check does.
Result<TableSpec> SpecFromAttrs(const Attrs& attrs);
Attrs AttrsFromSpec(const TableSpec& spec);

}  // namespace shoal
