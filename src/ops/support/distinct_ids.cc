#include "ops/support/distinct_ids.h"

#include <bit>
#include <cstring>

#include "base/errors.h"
#include "base/random.h"

namespace shoal {
namespace {

// Whether an id is new cannot be predicted, so no branch depends on that: each id is written as the
// next value, and a free slot stands for that value. Returns how many values there are.
template <typename Id>
int32_t NumberIds(std::span<const Id> ids, Id* values, int32_t* places) {
  // A multiplier that the data cannot know, so that no choice of ids makes the probes long.
  static const uint64_t kMultiplier = RandomId() | 1U;
  const uint64_t multiplier = kMultiplier;
  // A collision costs more than clearing many slots, as long as they fit the first cache.
  constexpr size_t kFewIds = 2048;
  const size_t num_slots = std::bit_ceil(ids.size() * (ids.size() <= kFewIds ? 4 : 2) + 2);
  const int shift = std::countl_zero(num_slots - 1);
  Tensor table(DType::kUInt32, {static_cast<int64_t>(num_slots)});
  auto* const slots = table.mutable_data<uint32_t>();
  std::memset(slots, 0xff, table.byte_size());
  uint32_t count = 0;
  for (const Id id : ids) {
    values[count] = id;
    const uint64_t mixed = static_cast<uint64_t>(id) * multiplier;
    size_t slot = (mixed ^ (mixed >> 32)) * 0x9E3779B97F4A7C15 >> shift;
    uint32_t number = std::min(slots[slot], count);
    while (values[number] != id) [[unlikely]] {
        slot = (slot + 1) & (num_slots - 1);
        number = std::min(slots[slot], count);
      }
    slots[slot] = number;
    *places++ = static_cast<int32_t>(number);
    count += number == count ? 1 : 0;
  }
  return static_cast<int32_t>(count);
}

}  // namespace

DistinctIds FindDistinctIds(const Tensor& ids) {
  if (ids.size() >= INT32_MAX) {
    throw Error(InvalidArgument(ids.size(), " elements are too many to search"));
  }
  Tensor values(ids.dtype(), {ids.size()});
  Tensor places(DType::kInt32, ids.shape());
  auto* const numbers = places.mutable_data<int32_t>();
  const int32_t count =
      ids.dtype() == DType::kInt32
          ? NumberIds(ids.values<int32_t>(), values.mutable_data<int32_t>(), numbers)
          : NumberIds(ids.values<int64_t>(), values.mutable_data<int64_t>(), numbers);
  return {values.Rows(0, count), std::move(places)};
}

}  // namespace shoal
