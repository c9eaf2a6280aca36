#include "state/change_record.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace shoal {

void ChangeRecord::List(int64_t key, Readers& noted) {
  constexpr size_t kKeysPerCharge = 4096;
  for (unsigned missing = listeners_ & ~noted; missing != 0; missing &= missing - 1) {
    Reader& reader = *readers_[std::countr_zero(missing)];
    reader.keys.push_back(key);
    if (reader.keys.size() % kKeysPerCharge == 0) {
      reader.charge.AddUnchecked(kKeysPerCharge * sizeof(key));
    }
  }
  noted |= listeners_;
}

void ChangeRecord::DropListsFrom(size_t length) {
  for (unsigned rest = listeners_; rest != 0; rest &= rest - 1) {
    const int index = std::countr_zero(rest);
    Reader& reader = *readers_[index];
    if (reader.keys.size() < length) continue;
    reader.keys.clear();
    reader.charge = {};
    listeners_ &= ~(1U << index);
  }
}

ChangeRecord::Changes ChangeRecord::Take(const ChangeCursor& cursor) {
  auto* place = std::ranges::find_if(
      readers_, [&](const auto& reader) { return reader && reader->name == cursor.reader; });
  if (place == readers_.end()) {
    place = std::ranges::min_element(readers_, {},
                                     [](const auto& reader) { return reader ? reader->turn : 0; });
    *place = std::make_unique<Reader>(Reader{.name = cursor.reader});
  }
  Reader& reader = **place;
  Changes changes = {.reader = static_cast<Readers>(1U << (place - readers_.begin()))};
  changes.is_whole =
      (listeners_ & changes.reader) == 0 || cursor.since == 0 || cursor.since != reader.mark;
  if (!changes.is_whole) changes.keys.swap(reader.keys);
  reader.keys.clear();
  reader.charge = {};
  reader.mark = cursor.mark;
  reader.turn = ++turns_;
  listeners_ |= changes.reader;
  return changes;
}

}  // namespace shoal
