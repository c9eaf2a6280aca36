#pragma once

#include <cstdint>
#include <vector>

#include "shoal/graph.h"
#include "storage/checkpoint/row_order.h"

// Works out how a graph reads a table's rows. It goes by the nodes alone, so it holds for a graph
// that TensorFlow built too.
namespace shoal::builder {

// A variable that holds some or all of a table's rows.
struct TablePart {
  bool has_all_rows() const { return rows.length == table_rows; }

  // A VariableV2 or a VarHandleOp.
  Operation variable;
  int64_t table_rows = 0;
  Extent rows;
};

struct RowReads {
  // The order that the look-ups take the rows to be in; unknown if there is no look-up.
  int64_t mod_shards = kUnknownRowOrder;
  // Whether anything else depends on where a row lies, such as a product with the joined table.
  // Updates, regularizers and histograms do not. It is not worked out for a variable that has all
  // the rows and no look-up.
  bool has_other_reads = false;
};

// A slot or an average that has no look-ups of its own is read as its primary is.
RowReads HowRowsAreRead(const TablePart& part);
// The variables that `variable` is a slot or an average of, nearest first.
std::vector<Operation> PrimariesOf(const Operation& variable);
// The variable whose value, or handle, `tensor` merely passes on. Null if there is none.
Operation VariableBehind(const Output& tensor);

}  // namespace shoal::builder
