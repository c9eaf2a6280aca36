#include "simd/rows.h"

#include <algorithm>
#include <cmath>

#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/rows.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace shoal::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int64_t kRowsAhead = 16;

// Calls body(tag, column) on ever narrower vectors, as rows are often shorter than a whole one. A
// `kWidth` other than 0 is the width.
template <int kWidth, typename Body>
HWY_INLINE void ForEachPart(int64_t width, const Body& body) {
  if constexpr (kWidth != 0) width = kWidth;
  int64_t column = 0;
  const auto cover = [&](auto tag) HWY_ATTR {
    const auto lanes = static_cast<int64_t>(Lanes(tag));
    for (; column + lanes <= width; column += lanes) body(tag, column);
  };
  cover(hn::ScalableTag<float>());
  cover(hn::CappedTag<float, 8>());
  cover(hn::CappedTag<float, 4>());
  cover(hn::CappedTag<float, 1>());
}

template <int kWidth>
HWY_FLATTEN void PoolOfWidth(const float* table, BagEntries entries, int64_t first_bag,
                             int64_t end_bag, Divisor divisor, Columns<float> out) {
  const int64_t width = kWidth != 0 ? kWidth : out.width;
  const auto [rows, bags, count] = entries;
  const int32_t* const row_of = rows;
  for (int64_t bag = first_bag, end = 0; bag < end_bag; ++bag) {
    const int64_t begin = end;
    for (; end < count && bags[end] == bag; ++end) {
      if (kWidth != 1)
        __builtin_prefetch(table + rows[std::min(end + kRowsAhead, count - 1)] * width);
    }
    const auto size = static_cast<double>(end - begin);
    const bool divides = divisor != Divisor::kNone && end - begin > 1;
    float* const to = out.data + bag * out.stride;
    ForEachPart<kWidth>(width, [&](auto d, int64_t column) HWY_ATTR {
      if (begin == end) return StoreU(Zero(d), d, to + column);
      auto sum = LoadU(d, table + row_of[begin] * width + column);
      for (int64_t i = begin + 1; i < end; ++i) {
        sum = Add(sum, LoadU(d, table + row_of[i] * width + column));
      }
      if (divides) {
        sum = Div(sum,
                  Set(d, static_cast<float>(divisor == Divisor::kCount ? size : std::sqrt(size))));
      }
      StoreU(sum, d, to + column);
    });
  }
}

template <int kWidth>
HWY_FLATTEN void SpreadOfWidth(Columns<const float> totals, BagEntries entries,
                               const float* divisors, float* table) {
  const int64_t width = kWidth != 0 ? kWidth : totals.width;
  for (int64_t i = 0; i < entries.count; ++i) {
    const auto bag_at = [&](int64_t at) { return entries.bags != nullptr ? entries.bags[at] : at; };
    if (kWidth != 1) {
      const int64_t ahead = std::min(i + kRowsAhead, entries.count - 1);
      __builtin_prefetch(totals.data + bag_at(ahead) * totals.stride);
      __builtin_prefetch(table + entries.rows[ahead] * width);
    }
    const int64_t bag = bag_at(i);
    const float* const from = totals.data + bag * totals.stride;
    float* const to = table + entries.rows[i] * width;
    ForEachPart<kWidth>(width, [&](auto d, int64_t column) HWY_ATTR {
      auto share = LoadU(d, from + column);
      if (divisors != nullptr) share = Div(share, Set(d, divisors[bag]));
      StoreU(Add(LoadU(d, to + column), share), d, to + column);
    });
  }
}

// A linear model's rows are single numbers, which take less time than a wrong guess at the size of
// a short bag. So no branch depends on that.
void SumNumbers(const float* table, BagEntries entries, int64_t first_bag, int64_t end_bag,
                Columns<float> out) {
  for (int64_t bag = first_bag; bag < end_bag; ++bag) out.data[bag * out.stride] = 0;
  // Only minus zero leaves every number as it is.
  for (int64_t i = 0; i < entries.count; ++i) out.data[entries.bags[i] * out.stride] = -0.0F;
  for (int64_t i = 0; i < entries.count; ++i) {
    out.data[entries.bags[i] * out.stride] += table[entries.rows[i]];
  }
}

void Pool(const float* table, BagEntries entries, int64_t first_bag, int64_t end_bag,
          Divisor divisor, Columns<float> out) {
  if (out.width == 1 && divisor == Divisor::kNone && entries.count <= 2 * (end_bag - first_bag))
    return SumNumbers(table, entries, first_bag, end_bag, out);
  const auto pool = out.width == 1 ? PoolOfWidth<1> : PoolOfWidth<0>;
  pool(table, entries, first_bag, end_bag, divisor, out);
}

void Spread(Columns<const float> totals, BagEntries entries, const float* divisors, float* table) {
  (totals.width == 1 ? SpreadOfWidth<1> : SpreadOfWidth<0>)(totals, entries, divisors, table);
}

}  // namespace
}  // namespace shoal::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shoal::simd {

void PoolRows(const float* table, BagEntries entries, int64_t first_bag, int64_t end_bag,
              Divisor divisor, Columns<float> out, Target target) {
  SHOAL_FOR_TARGET(target, Pool)(table, entries, first_bag, end_bag, divisor, out);
}

void SpreadRows(Columns<const float> totals, BagEntries entries, const float* divisors,
                float* table, Target target) {
  SHOAL_FOR_TARGET(target, Spread)(totals, entries, divisors, table);
}

}  // namespace shoal::simd
#endif
