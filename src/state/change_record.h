#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>

#include "base/memory_limit.h"

namespace shoal {

// Who asks what has changed, and since when. A mark names one such request, and is never 0.
struct ChangeCursor {
  std::string reader;
  // The mark of the last request whose answer the reader has kept; 0 if there is none.
  uint64_t since = 0;
  uint64_t mark = 0;
};

// Which rows of a variable or a table have changed, for each of several independent readers. The
// rows' values are not in it: a reader takes the keys, and then reads the rows as they are by then.
//
// Each row keeps a byte that says whose lists it is on, so noting a row again costs one test, and
// taking the changes costs in proportion to them. A reader that is new, has lost an answer or has
// fallen far behind is told that everything has changed. Not thread-safe.
class ChangeRecord {
 public:
  // A bit for each reader. A new row starts with none.
  using Readers = uint8_t;

  struct Changes {
    // The caller must clear this bit in the rows of `keys` or, if `is_whole`, in all rows. It must
    // do so before it reads a row.
    Readers reader = 0;
    bool is_whole = true;
    // In any order. A key whose row was removed and made again may come twice.
    std::deque<int64_t> keys;
  };

  // When this is false, callers may skip Note.
  bool has_listeners() const { return listeners_ != 0; }
  // Says that the row of `key` is made, changed or removed. `noted` is that row's byte.
  void Note(int64_t key, Readers& noted) {
    if ((listeners_ & ~noted) != 0) List(key, noted);
  }
  void NoteAll() { DropListsFrom(0); }
  // Gives up the lists that have that many keys, so that a reader which is gone costs no more.
  void DropListsFrom(size_t length);

  // A ninth reader takes the place of the one that asked longest ago.
  Changes Take(const ChangeCursor& cursor);

 private:
  struct Reader {
    std::string name;
    uint64_t mark = 0;
    // The number of its last request among those of all readers.
    uint64_t turn = 0;
    std::deque<int64_t> keys;
    MemoryCharge charge;
  };

  void List(int64_t key, Readers& noted);

  // The readers whose lists are being kept.
  Readers listeners_ = 0;
  uint64_t turns_ = 0;
  std::array<std::unique_ptr<Reader>, 8 * sizeof(Readers)> readers_;
};

}  // namespace shoal
