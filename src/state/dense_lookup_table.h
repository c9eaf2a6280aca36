#pragma once

#include "state/lookup_table.h"

namespace shoal {

// TensorFlow's MutableDenseHashTable. It is held like any mutable table, but its keys may be
// vectors, and it is exported and imported as the buckets of TensorFlow's open addressing. Those go
// into checkpoints, and TensorFlow takes them as they are.
class DenseLookupTable final : public LookupTable {
 public:
  struct Buckets {
    Status Check() const;

    // What a bucket without an entry holds. Neither may be a key.
    Tensor empty_key;
    Tensor deleted_key;
    int64_t initial_count = 0;
    float max_load = 0;
  };

  // `buckets` must have passed its check, and its keys be fit to outlive their step.
  DenseLookupTable(LookupSpec spec, Buckets buckets)
      : LookupTable(std::move(spec)), buckets_(std::move(buckets)) {}

  const Buckets& buckets() const { return buckets_; }

  // Both have matrices, with a row for each bucket.
  Status Import(const Tensor& keys, const Tensor& values, std::string_view file) override;
  Result<KeysAndValues> Export() const override;

 private:
  Status CheckKeys(const Tensor& keys) const override;
  Tensor Pack(const Tensor& keys) const override;
  Tensor Unpack(const Tensor& packed) const override;
  std::pair<Tensor, Shape> ListForExport(const Tensor& keys) const override;
  // The keys of enough empty buckets.
  Tensor EmptyBuckets(int64_t num_keys) const;
  int64_t key_width() const { return spec().key_shape.num_elements(); }
  bool IsMark(const Tensor& keys, int64_t row) const;
  void SortFirstTriesLast(const Tensor& keys, std::span<int64_t> buckets) const;
  CountedVector<int64_t> BucketsOf(const Tensor& keys, int64_t num_buckets) const;

  const Buckets buckets_;
};

}  // namespace shoal
