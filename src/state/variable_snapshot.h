#pragma once

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "kernel/saveable.h"
#include "state/variable.h"

namespace shoal {

struct VariableToSave {
  // It must outlive the Saveable.
  VariableCell* cell = nullptr;
  DType dtype = DType::kInvalid;
};

// Reads variables for a checkpoint while steps go on updating them. Tensor i is variable i. Fails,
// here or in Next, if one has no value or one of another type.
//
// A variable and its slots are a family: those that one op updates together, and those of as many
// rows whose names say so, such as "v" and "v/Adam_1". A family is locked and copied a run of rows
// at a time, so each row comes with its slots from one moment. Variables of up to 1 MiB take one
// run. Only in a table of fewer than 32 rows is a row of more than 4 MiB itself cut into runs.
//
// A copy of numbers lies outside the memory limit, so that it takes no room from a step. It holds a
// few MiB, or at most a thirty-second of the family.
Result<std::unique_ptr<Saveable>> SnapshotVariables(std::vector<VariableToSave> variables);

// The positions of the members of each of those families.
std::deque<std::vector<int>> FamiliesOf(const std::vector<VariableToSave>& variables);

// Locks those of the variables, in the order in which updates do. A mere reader could wait for ever
// behind a stream of updates.
using FamilyLocks = std::map<const VariableCell*, VariableCell::UpdateLock>;
FamilyLocks LockFamily(const std::vector<VariableToSave>& variables,
                       const std::vector<int>& family);

}  // namespace shoal
