#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/guarded.h"
#include "state/change_record.h"

namespace shoal {

// The ChangeRecord of a variable, with the byte of each row. Thread-safe, as updates of different
// rows may run at the same time.
class VariableChanges {
 public:
  // Call it before those rows change.
  void NoteRows(std::span<const int64_t> rows, int64_t row_count);
  void NoteAll() { state_.Lock()->record.NoteAll(); }
  // No update may be under way.
  std::optional<std::vector<int64_t>> Take(const ChangeCursor& cursor);

 private:
  struct State {
    ChangeRecord record;
    // It grows with the first update of rows, so a variable that has none needs none.
    std::vector<ChangeRecord::Readers> noted;
    MemoryCharge charge;
  };

  Guarded<State> state_;
};

}  // namespace shoal
