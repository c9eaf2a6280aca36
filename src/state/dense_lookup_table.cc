#include "state/dense_lookup_table.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>

#include "base/errors.h"
#include "base/hashes.h"
#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "kernel/window.h"
#include "tensor/elements.h"
#include "tensor/string_arena.h"

namespace shoal {
namespace {

bool HasKeyAt(const Tensor& keys, int64_t row, const Tensor& key) {
  for (int64_t i = 0, at = row * key.size(); i < key.size(); ++i, ++at) {
    const bool is_equal = key.dtype() == DType::kString
                              ? keys.data<TensorString>()[at] == key.data<TensorString>()[i]
                              : IndexAt(keys, at) == IndexAt(key, i);
    if (!is_equal) return false;
  }
  return true;
}

uint64_t BucketHash(const Tensor& keys, int64_t row, int64_t width) {
  const auto hash_of = [&](int64_t i) {
    return keys.dtype() == DType::kString ? MurmurHash64(keys.data<TensorString>()[i])
                                          : static_cast<uint64_t>(IndexAt(keys, i));
  };
  if (width == 1) return hash_of(row);
  uint64_t hash = 0;
  for (int64_t i = row * width; i < (row + 1) * width; ++i) {
    hash ^= hash_of(i) + 0x9E3779B97F4A7800 + (hash << 10) + (hash >> 4);
  }
  return hash;
}

// How many buckets past its first a key's n-th try is.
uint64_t DistanceOfTry(uint64_t n) { return n * (n + 1) / 2; }

// Those rows of `matrix`, each with the shape `row`.
Tensor TakeRowsAs(const Tensor& matrix, std::span<const int64_t> rows, Shape row) {
  const int64_t width = row.num_elements();
  row.Insert(0, std::ssize(rows));
  Tensor taken(matrix.dtype(), std::move(row));
  GatherRows(RowCopier(taken, width), BytesOf(matrix), rows, MutableBytesOf(taken));
  return taken;
}

void PutRowsAt(const Tensor& from, std::span<const int64_t> rows, Tensor& matrix) {
  const RowCopier copy(matrix, matrix.dim(1));
  for (size_t i = 0; i < rows.size(); ++i) {
    copy(MutableBytesOf(matrix) + rows[i] * copy.row_bytes(), BytesOf(from) + i * copy.row_bytes());
  }
}

}  // namespace

Status DenseLookupTable::Buckets::Check() const {
  if (empty_key.rank() > 1 || empty_key.shape() != deleted_key.shape()) {
    return InvalidArgument(
        "empty_key and deleted_key must be scalars or vectors of one shape, not ",
        empty_key.shape(), " and ", deleted_key.shape());
  }
  if (Identical(empty_key, deleted_key))
    return InvalidArgument("empty_key and deleted_key must differ");
  if (initial_count < 4 || !std::has_single_bit(static_cast<uint64_t>(initial_count))) {
    return InvalidArgument("initial_num_buckets must be a power of 2 and at least 4, not ",
                           initial_count);
  }
  if (max_load > 0 && max_load < 1) return OkStatus();
  return InvalidArgument("max_load_factor must be between 0 and 1, not ", max_load);
}

bool DenseLookupTable::IsMark(const Tensor& keys, int64_t row) const {
  return HasKeyAt(keys, row, buckets_.empty_key) || HasKeyAt(keys, row, buckets_.deleted_key);
}

Status DenseLookupTable::CheckKeys(const Tensor& keys) const {
  for (int64_t row = 0, count = keys.size() / key_width(); row < count; ++row) {
    if (IsMark(keys, row))
      return InvalidArgument("the empty_key and the deleted_key cannot be keys");
  }
  return OkStatus();
}

// A vector is packed as a word for each element: a number, or the size of the text that follows.
Tensor DenseLookupTable::Pack(const Tensor& keys) const {
  if (spec().key_shape.rank() == 0) return LookupTable::Pack(keys);
  const int64_t count = keys.size() / key_width();
  const bool is_text = keys.dtype() == DType::kString;
  Tensor packed(DType::kString, {count});
  {
    StringWriter out(packed);
    std::string bytes;
    for (int64_t row = 0; row < count; ++row, bytes.clear()) {
      for (int64_t i = row * key_width(); i < (row + 1) * key_width(); ++i) {
        const int64_t word = is_text ? std::ssize(keys.strings()[i]) : IndexAt(keys, i);
        bytes.append(reinterpret_cast<const char*>(&word), sizeof(word));
        if (is_text) bytes += keys.strings()[i].view();
      }
      out.Set(row, bytes);
    }
  }
  return packed;
}

Tensor DenseLookupTable::Unpack(const Tensor& packed) const {
  if (spec().key_shape.rank() == 0) return LookupTable::Unpack(packed);
  const bool is_text = spec().key_dtype == DType::kString;
  Tensor keys(is_text ? DType::kString : DType::kInt64, {packed.size(), key_width()});
  int64_t next = 0;
  for (std::string_view bytes : packed.strings()) {
    while (!bytes.empty()) {
      int64_t word = 0;
      std::memcpy(&word, bytes.data(), sizeof(word));
      if (is_text) {
        keys.SetString(next++, bytes.substr(sizeof(word), word));
      } else {
        keys.mutable_data<int64_t>()[next++] = word;
      }
      bytes.remove_prefix(sizeof(word) + (is_text ? word : 0));
    }
  }
  return LookupTable::Unpack(keys);
}

// After a removal, TensorFlow may hold a key twice. It finds the one that it tries first.
void DenseLookupTable::SortFirstTriesLast(const Tensor& keys, std::span<int64_t> buckets) const {
  const uint64_t mask = keys.dim(0) - 1;
  CountedVector<uint64_t> try_at_distance(keys.dim(0));
  for (uint64_t n = 0; n <= mask; ++n) try_at_distance[DistanceOfTry(n) & mask] = n;
  CountedVector<uint64_t> tries(keys.dim(0));
  for (const int64_t bucket : buckets) {
    tries[bucket] = try_at_distance[(bucket - BucketHash(keys, bucket, key_width())) & mask];
  }
  std::ranges::sort(buckets, std::greater(), [&](int64_t bucket) { return tries[bucket]; });
}

Status DenseLookupTable::Import(const Tensor& keys, const Tensor& values, std::string_view file) {
  const int64_t count = keys.rank() > 0 ? keys.dim(0) : 0;
  if (keys.dtype() != spec().key_dtype || keys.size() != MultiplySizes(count, key_width()) ||
      values.size() != MultiplySizes(count, spec().value_shape.num_elements())) {
    return InvalidArgument("keys of ", keys.dtype(), keys.shape(), " and values of ",
                           values.shape(), " are not the buckets of ", spec());
  }
  CountedVector<int64_t> used;
  for (int64_t row = 0; row < count; ++row) {
    if (!IsMark(keys, row)) used.push_back(row);
  }
  if (std::has_single_bit(static_cast<uint64_t>(count))) SortFirstTriesLast(keys, used);
  return LookupTable::Import(TakeRowsAs(keys, used, spec().key_shape),
                             TakeRowsAs(values, used, spec().value_shape), file);
}

CountedVector<int64_t> DenseLookupTable::BucketsOf(const Tensor& keys, int64_t num_buckets) const {
  // Keys with one first bucket go on where the last one stopped, or many would take quadratic time.
  CountedVector<uint64_t> tries(num_buckets);
  CountedVector<bool> is_taken(num_buckets);
  CountedVector<int64_t> buckets(keys.dim(0));
  const uint64_t mask = num_buckets - 1;
  for (int64_t row = 0; row < keys.dim(0); ++row) {
    const uint64_t first = BucketHash(keys, row, key_width()) & mask;
    do {
      buckets[row] = static_cast<int64_t>((first + DistanceOfTry(tries[first]++)) & mask);
    } while (is_taken[buckets[row]]);
    is_taken[buckets[row]] = true;
  }
  return buckets;
}

Tensor DenseLookupTable::EmptyBuckets(int64_t num_keys) const {
  const auto needed = static_cast<double>(num_keys) / buckets_.max_load;
  int64_t count = buckets_.initial_count;
  while (static_cast<double>(count) < needed) count = MultiplySizes(count, 2);
  return Broadcast(buckets_.empty_key, {count, key_width()}).ValueOrThrow();
}

std::pair<Tensor, Shape> DenseLookupTable::ListForExport(const Tensor& keys) const {
  Tensor listed = EmptyBuckets(keys.dim(0));
  PutRowsAt(keys, BucketsOf(keys, listed.dim(0)), listed);
  Shape shape = {listed.dim(0), spec().value_shape.num_elements()};
  return {std::move(listed), std::move(shape)};
}

Result<KeysAndValues> DenseLookupTable::Export() const {
  SHOAL_ASSIGN_OR_RETURN(const KeysAndValues entries, LookupTable::Export());
  Tensor keys = EmptyBuckets(entries.keys.dim(0));
  const int64_t count = keys.dim(0);
  Tensor values = Tensor::Zeros(spec().value_dtype, {count, spec().value_shape.num_elements()});
  const CountedVector<int64_t> buckets = BucketsOf(entries.keys, count);
  PutRowsAt(entries.keys, buckets, keys);
  PutRowsAt(entries.values, buckets, values);
  return KeysAndValues{std::move(keys), std::move(values)};
}

}  // namespace shoal
