#pragma once

#include <string>
#include <vector>

#include "state/claim_table.h"
#include "state/dense_lookup_table.h"
#include "state/growing/table_spec.h"

// What has changed in a task's resources, on its way to a copy of them. Changes are new values, so
// they can be applied twice, and need no optimizer at the far end.
namespace shoal {

// Consecutive elements of a variable of that shape. At 0 the variable starts anew.
struct VariableElements {
  ResourceKey key;
  Shape shape;
  int64_t first = 0;
  Tensor elements;
};

struct VariableRows {
  ResourceKey key;
  Tensor rows;
  Tensor elements;
};

// A RowBatch of a growing table. Its keys, versions and counts are int64, and its columns uint8.
struct TableRows {
  // What an empty table is made from.
  struct Start {
    TableSpec spec;
    Tensor initial_rows;
    std::vector<std::string> slot_names;
    std::vector<Tensor> slot_rows;
  };

  ResourceKey key;
  // If there is one, the rows up to `is_last` make up contents that replace the table's.
  std::vector<Start> start;
  bool is_last = false;
  int64_t next_step = 0;
  std::vector<Tensor> rows;
  std::vector<Tensor> columns;
  std::vector<Tensor> waiting;
  Tensor removed;
};

struct LookupEdits {
  ResourceKey key;
  LookupSpec spec;
  // A dense table has one.
  std::vector<DenseLookupTable::Buckets> buckets;
  std::vector<LookupTable::Edit> edits;
};

struct ClaimNotes {
  ResourceKey key;
  std::vector<ClaimTable::NotedVariables> notes;
};

// A part of a batch, of about 1 MiB. It never parts a row from its slots.
struct StateChanges {
  std::vector<VariableElements> elements;
  std::vector<VariableRows> variable_rows;
  std::vector<TableRows> table_rows;
  std::vector<LookupEdits> lookups;
  // The rest is set only in a batch's last part. So a chief's note never vouches for values that
  // have yet to come.
  bool ends_batch = false;
  std::vector<ClaimNotes> claims;
  // If this is true, every resource that `kept` does not name has gone.
  bool drops_others = false;
  std::vector<ResourceKey> kept;
};

}  // namespace shoal
