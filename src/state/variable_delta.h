#pragma once

#include <memory>
#include <vector>

#include "state/change_record.h"
#include "state/variable_snapshot.h"

namespace shoal {

// A variable and its slots, of which only some rows have changed.
struct ChangedFamily {
  // Positions among the variables.
  std::vector<int> members;
  // Each once, in any order.
  std::vector<int64_t> rows;
};

struct VariableDelta {
  std::vector<ChangedFamily> in_part;
  // The positions of the variables that are better saved whole. Those in neither list are
  // unchanged.
  std::vector<int> whole;
};

// Takes the variables' changes since the cursor. A family is treated as one, so that each row can
// be read with its slots.
VariableDelta TakeVariableChanges(const std::vector<VariableToSave>& variables,
                                  const ChangeCursor& cursor);

// Reads the family's changed rows, a run at a time, while steps go on. Tensor i has those of member
// i. Next fails with kAborted if a member changes its shape or type meanwhile.
std::unique_ptr<Saveable> SnapshotRows(const std::vector<VariableToSave>& variables,
                                       const ChangedFamily& family);

}  // namespace shoal
