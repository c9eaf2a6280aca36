#include "simd/text.h"

#include <bit>
#include <cstring>

#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/text.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace shoal::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;
namespace {

constexpr hn::CappedTag<uint8_t, 64> kBytes;
constexpr size_t kWidth = hn::MaxLanes(kBytes);
using Bytes = hn::Vec<decltype(kBytes)>;

template <typename Mask>
HWY_INLINE uint64_t BitsOf(Mask mask) {
  uint64_t bits = 0;
  hn::StoreMaskBits(kBytes, mask, reinterpret_cast<uint8_t*>(&bits));
  return bits;
}

HWY_INLINE uint64_t QuotesAndLineBreaks(Bytes bytes) {
  return BitsOf(hn::Or(hn::Or(bytes == hn::Set(kBytes, '"'), bytes == hn::Set(kBytes, '\r')),
                       bytes == hn::Set(kBytes, '\n')));
}

// A vector with the bytes of `text` from `at` on, and the way from a mask of it to theirs.
struct Window {
  HWY_INLINE Window(std::string_view text, size_t at) {
    const auto* data = reinterpret_cast<const uint8_t*>(text.data());
    if (at + kWidth <= text.size()) {
      bytes = hn::LoadU(kBytes, data + at);
    } else if (text.size() >= kWidth) {
      bytes = hn::LoadU(kBytes, data + text.size() - kWidth);
      overlap = at + kWidth - text.size();
    } else {
      uint8_t padded[kWidth] = {};
      overlap = kWidth - text.size();
      std::memcpy(padded + overlap, data, text.size());
      bytes = hn::LoadU(kBytes, padded);
    }
  }

  Bytes bytes;
  // This many of the first lanes lie before `at`.
  size_t overlap = 0;
};

}  // namespace

size_t FirstQuoteOrLineBreak(std::string_view text) {
  for (size_t at = 0; at < text.size(); at += kWidth) {
    const Window window(text, at);
    const uint64_t found = QuotesAndLineBreaks(window.bytes) >> window.overlap;
    if (found != 0) return at + std::countr_zero(found);
  }
  return text.size();
}

size_t SearchDelimiters(std::string_view text, char delimiter, uint32_t* indices, size_t most) {
  const Bytes delimiters = hn::Set(kBytes, static_cast<uint8_t>(delimiter));
  size_t count = 0;
  for (size_t at = 0; at < text.size() && count <= most; at += kWidth) {
    const Window window(text, at);
    if (QuotesAndLineBreaks(window.bytes) != 0) return kNotPlain;
    uint64_t found = BitsOf(window.bytes == delimiters) >> window.overlap;
    uint32_t* next = indices + count;
    count += hwy::PopCount(found);
    // Writing whole groups, whatever they hold at the end, spares most of the wrong predictions.
    constexpr int kGroup = kWidth >= 32 ? 8 : 4;
    for (; found != 0; next += kGroup) {
#pragma GCC unroll 8
      for (int i = 0; i < kGroup; ++i, found &= found - 1) next[i] = at + std::countr_zero(found);
    }
  }
  return count;
}

}  // namespace shoal::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shoal::simd {

size_t FindQuoteOrLineBreak(std::string_view text, Target target) {
  return SHOAL_FOR_TARGET(target, FirstQuoteOrLineBreak)(text);
}

DelimiterSearch FindDelimiterSearch(Target target) {
  return SHOAL_FOR_TARGET(target, SearchDelimiters);
}

}  // namespace shoal::simd
#endif
