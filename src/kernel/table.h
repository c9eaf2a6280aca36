#pragma once

#include <cstdint>
#include <span>

#include "base/function_ref.h"
#include "kernel/resource.h"

namespace shoal {

// A resource whose rows are read and updated by key. Gathers, scatters and sparse optimizers need
// no more than this. A variable is the dense form, in which a key is the number of a row.
//
// Each call is atomic: any other call sees all of its effects or none. Calls may still run at the
// same time, on different rows.
class Table : public Resource {
 public:
  // The rows of some of a call's keys. Each key comes once, and equal keys come in their order.
  struct Rows {
    // Where the key of rows[i] stands among the call's keys.
    int64_t PositionOf(int64_t i) const { return positions.empty() ? i : positions[i]; }

    // What holds the table's rows, and then each slot's. Only those rows may be touched.
    std::span<Tensor* const> arrays;
    // Which rows of each array.
    std::span<const int64_t> rows;
    // Empty if these are the rows of all the keys, in order.
    std::span<const int64_t> positions;
  };
  using Keys = std::span<const int64_t>;
  // Is given the shapes of the table and of each slot. It must fail unless they agree and have the
  // keys that it returns, which must last until the call ends.
  using ChooseKeys = FunctionRef<Result<Keys>(std::span<const Shape> shapes)>;
  // Must not fail once it has changed a row. Rows that are not of a plain type come all at once.
  using VisitRows = FunctionRef<void(const Rows& rows)>;

  static constexpr int kMaxSlots = 3;

  // Both call `choose` once and then `visit` any number of times, with locks held. They fail first
  // if the table or a slot has no value, or one of another type.
  virtual Status ReadRows(DType dtype, ChooseKeys choose, VisitRows visit) const = 0;
  virtual Status UpdateRows(DType dtype, std::span<Table* const> slots, ChooseKeys choose,
                            VisitRows visit) = 0;
};

}  // namespace shoal
