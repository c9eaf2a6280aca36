#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "base/function_ref.h"
#include "shoal/tensor.h"

namespace shoal {

// The row of each key of a KeyedRows. Keys are elements of a tensor of the index's type.
class KeyIndex {
 public:
  static constexpr int64_t kMissing = -1;

  // For int64 or strings.
  static std::unique_ptr<KeyIndex> For(DType dtype);
  virtual ~KeyIndex() = default;

  virtual size_t bytes() const = 0;
  virtual bool HasRoomFor(int64_t count) const = 0;
  // Fills `rows` for the keys from `first` on.
  virtual void Find(const Tensor& keys, int64_t first, std::span<int64_t> rows) const = 0;
  // `rows` is what Find gave for all the keys. Each missing key gets a new_row(), which is noted
  // there. Throws Error(kResourceExhausted) before any change.
  virtual void AddMissing(const Tensor& keys, std::span<int64_t> rows,
                          FunctionRef<int64_t()> new_row) = 0;
  // Shows `freed` the row of each key that was there.
  virtual void Remove(const Tensor& keys, FunctionRef<void(int64_t)> freed) = 0;
  // Writes the key of each row to `keys` at position(row).
  virtual void Export(FunctionRef<int64_t(int64_t row)> position, Tensor& keys) const = 0;
};

}  // namespace shoal
