#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "base/scratch.h"
#include "kernel/resource.h"

namespace shoal {

// A resource whose rows are read and updated by key. Gathers, scatters and sparse optimizers need
// no more than this. A variable is the dense form, in which a key is the number of a row. A growing
// table takes any key.
//
// Each call is atomic: any other call sees all of its effects or none. Calls may still run at the
// same time, on different rows.
class Table : public Resource {
 public:
  // The rows of some of a call's keys. Each key comes once, and equal keys come in their order.
  struct Rows {
    // Where the key of rows[i] stands among the call's keys.
    int64_t PositionOf(int64_t i) const { return positions.empty() ? i : positions[i]; }
    // The bytes from one row of an array to the next.
    int64_t Stride(int64_t row_bytes) const { return stride == 0 ? row_bytes : stride; }

    // What holds the table's rows, and then each slot's. Only those rows may be touched.
    std::span<Tensor* const> arrays;
    // Which rows of each array.
    std::span<const int64_t> rows;
    // Empty if these are the rows of all the keys, in order.
    std::span<const int64_t> positions;
    // 0 if the rows lie end to end. Otherwise it is a whole number of elements, in bytes.
    int64_t stride = 0;
  };
  using Keys = std::span<const int64_t>;
  // Is given the shapes of the table and of each slot. It must fail unless they agree and,
  // but for takes_any_key(), have the keys that it returns. Those must last until the call ends.
  using ChooseKeys = FunctionRef<Result<Keys>(std::span<const Shape> shapes)>;
  // Must not fail once it has changed a row. Rows that are not of a plain type come all at once.
  using VisitRows = FunctionRef<void(const Rows& rows)>;

  static constexpr int kMaxSlots = 3;

  virtual bool takes_any_key() const { return false; }
  virtual bool IsInitialized() const = 0;
  // Fails with kFailedPrecondition if uninitialised.
  virtual Result<Shape> ShapeOfValue() const = 0;

  // Both call `choose` once and then `visit` any number of times, with locks held. They fail first
  // if the table or a slot has no value, or one of another type. A read may visit on several
  // threads at once. An update leaves out the keys that the table does not admit.
  virtual Status ReadRows(DType dtype, ChooseKeys choose, VisitRows visit) const = 0;
  virtual Status UpdateRows(DType dtype, std::span<Table* const> slots, ChooseKeys choose,
                            VisitRows visit) = 0;
};

// The elements of an int32 or int64 tensor, as keys of a table of that shape. Fails if it lacks
// one.
Result<IndexList> CheckedKeys(const Table& table, const Shape& shape, const Tensor& indices);

}  // namespace shoal
