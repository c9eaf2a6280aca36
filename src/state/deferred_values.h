#pragma once

#include <memory>

#include "state/lookup_table.h"

namespace shoal {

// The values of a look-up table's export, which a save reads a piece at a time.
class LookupTable::DeferredValues final : public Resource {
 public:
  // `rows` stay as they are once the table has let go of them.
  DeferredValues(std::shared_ptr<const LookupTable> table, std::shared_ptr<const KeyedRows> rows);

  const KeyedRows& rows() const { return *rows_; }
  // Call it before Save. Both are as ListForExport gives them.
  void Begin(Tensor keys, Shape shape);
  // Call it under the table's lock for writing, before it removes these keys.
  void KeepLeaving(const Tensor& packed);

  Result<std::unique_ptr<Saveable>> Save() override;

 private:
  class Reader;

  // Call it under either of the table's locks. What never was a key gives zeros.
  Tensor Find(const Tensor& packed) const;

  const std::shared_ptr<const LookupTable> table_;
  const std::shared_ptr<const KeyedRows> rows_;
  // The entries that the table has removed since.
  const std::unique_ptr<KeyedRows> removed_;
  Tensor keys_;
  Shape shape_;
};

}  // namespace shoal
