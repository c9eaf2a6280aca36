#include "state/deferred_values.h"

#include <algorithm>
#include <utility>

#include "kernel/saveable.h"

namespace shoal {

class LookupTable::DeferredValues::Reader final : public Saveable {
 public:
  explicit Reader(std::shared_ptr<const DeferredValues> values) : values_(std::move(values)) {}

  std::vector<std::string> suffixes() const override { return {""}; }

  Result<std::optional<Piece>> Next() override {
    constexpr int64_t kPieceBytes = 256 << 10;
    constexpr int64_t kKeyBytes = 16;
    const LookupTable& table = *values_->table_;
    const int64_t count = values_->keys_.dim(0);
    // An empty table still has its one piece.
    if (std::exchange(has_begun_, true) && next_ == count) return std::optional<Piece>();
    const auto lock = table.LockToRead();
    const int64_t first = next_;
    next_ =
        std::min(count, first + 1 + kPieceBytes / (kKeyBytes + values_->rows_->max_row_bytes()));
    return std::optional(Piece{0, values_->shape_, first * table.spec_.value_shape.num_elements(),
                               values_->Find(table.Pack(values_->keys_.Rows(first, next_)))});
  }

 private:
  const std::shared_ptr<const DeferredValues> values_;
  bool has_begun_ = false;
  int64_t next_ = 0;
};

LookupTable::DeferredValues::DeferredValues(std::shared_ptr<const LookupTable> table,
                                            std::shared_ptr<const KeyedRows> rows)
    : table_(std::move(table)), rows_(std::move(rows)), removed_(table_->NewRows()) {}

void LookupTable::DeferredValues::Begin(Tensor keys, Shape shape) {
  keys_ = std::move(keys);
  shape_ = std::move(shape);
}

void LookupTable::DeferredValues::KeepLeaving(const Tensor& packed) {
  if (rows_ == table_->rows_) removed_->Insert(packed, Find(packed));
}

Tensor LookupTable::DeferredValues::Find(const Tensor& packed) const {
  const DType dtype = table_->spec_.value_dtype;
  const int64_t width = table_->spec_.value_shape.num_elements();
  Tensor defaults = Tensor::Zeros(dtype, {width});
  Tensor found(dtype, {packed.size(), width});
  if (removed_->size() > 0) {
    removed_->Find(packed, defaults, found);
    defaults = std::exchange(found, Tensor(dtype, {packed.size(), width}));
  }
  rows_->Find(packed, defaults, found);
  return found;
}

Result<std::unique_ptr<Saveable>> LookupTable::DeferredValues::Save() {
  return std::unique_ptr<Saveable>(
      std::make_unique<Reader>(std::static_pointer_cast<const DeferredValues>(shared_from_this())));
}

}  // namespace shoal
