#include "state/variable_changes.h"

#include <algorithm>
#include <utility>

namespace shoal {

void VariableChanges::NoteRows(std::span<const int64_t> rows, int64_t row_count) {
  const auto state = state_.Lock();
  if (!state->record.has_listeners()) return;
  if (std::cmp_less(state->noted.size(), row_count)) {
    state->noted.resize(row_count);
    state->charge.AddUnchecked(row_count - state->charge.bytes());
  }
  for (const int64_t row : rows) state->record.Note(row, state->noted[row]);
}

std::optional<std::vector<int64_t>> VariableChanges::Take(const ChangeCursor& cursor) {
  const auto state = state_.Lock();
  const ChangeRecord::Changes changes = state->record.Take(cursor);
  if (changes.is_whole) {
    for (ChangeRecord::Readers& noted : state->noted) noted &= ~changes.reader;
    return std::nullopt;
  }
  for (const int64_t row : changes.keys) state->noted[row] &= ~changes.reader;
  return std::vector(changes.keys.begin(), changes.keys.end());
}

}  // namespace shoal
