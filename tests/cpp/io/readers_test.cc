#include <gtest/gtest.h>

#include <random>

#include "base/str_cat.h"
#include "io/compression.h"
#include "io/fixed_length_reader.h"
#include "io/text_readers.h"
#include "simd/text.h"
#include "support/status_checks.h"
#include "support/streams.h"

namespace shoal {
namespace {

using Items = std::vector<std::string>;

// The items must not depend on how the bytes arrive.
template <typename Reader, typename... Arguments>
Items ItemsIn(std::string_view bytes, Compression compression, const Arguments&... arguments) {
  std::optional<Items> first;
  for (const size_t piece : {SIZE_MAX, size_t{1}, size_t{2}, size_t{7}, size_t{5000}}) {
    Reader reader(Decompressed(std::make_unique<Trickle>(bytes, piece), compression).ValueOrThrow(),
                  arguments...);
    const auto [items, status] = ReadAll(reader);
    EXPECT_TRUE(status.ok()) << ToString(status);
    EXPECT_EQ(reader.count(), std::ssize(items));
    if (!first) first = items;
    EXPECT_EQ(items, *first) << "in pieces of " << piece;
  }
  return *first;
}

TEST(Readers, LinesLoseTheirMarkAndTheirBreaks) {
  EXPECT_EQ(ItemsIn<LineReader>("\xef\xbb\xbfone\r\n\r\nt\rwo\nend", Compression::kNone),
            (Items{"one", "", "two", "end"}));
  EXPECT_EQ(ItemsIn<LineReader>("\xef\xbb\xbf", Compression::kNone), Items());
  EXPECT_EQ(ItemsIn<LineReader>("x^2\n", Compression::kNone), Items{"x^2"});
}

TEST(Readers, ItemsMaySpanBlocks) {
  const Items items = {"a", std::string(40'000, 'b'), "", std::string(150'000, 'c'), "d"};
  EXPECT_EQ(ItemsIn<LineReader>(StrJoin(items, "\n"), Compression::kNone), items);
  EXPECT_EQ(ItemsIn<CsvRecordReader>(StrJoin(items, "\r\n"), Compression::kNone, ',', true), items);
  EXPECT_EQ(ItemsIn<RecordReader>(Framed(items), Compression::kNone), items);
}

TEST(Readers, OnlyAQuoteThatOpensAFieldHoldsLineBreaks) {
  const std::string text = "a,\"b\r\n\"\"\n\"\r\nc\"d\re\n";
  EXPECT_EQ(ItemsIn<CsvRecordReader>(text, Compression::kNone, ',', true),
            (Items{"a,\"b\r\n\"\"\n\"", "c\"d", "e"}));
  EXPECT_EQ(ItemsIn<CsvRecordReader>(text, Compression::kNone, ',', false).size(), 5);
}

TEST(Readers, FixedLengthRecordsMayOverlapOrLeaveGaps) {
  const auto with_hop = [](int64_t hop) {
    const FixedLengthReader::Layout layout = {1, 2, 1, hop, Code::kOk};
    return StrJoin(ItemsIn<FixedLengthReader>("HabcdeF", Compression::kNone, layout));
  };
  EXPECT_EQ(with_hop(0), "ab, cd");
  EXPECT_EQ(with_hop(1), "ab, bc, cd, de");
  EXPECT_EQ(with_hop(3), "ab, de");
}

TEST(Readers, CompressedDataMayArriveInAnyPieces) {
  const std::string members = kGzipOfLines + kGzipOfLines + std::string(9, '\0');
  EXPECT_EQ(ItemsIn<LineReader>(members, Compression::kGzip), (Items{"one", "two", "one", "two"}));
  EXPECT_EQ(ItemsIn<LineReader>(kZlibOfLines, Compression::kZlib), (Items{"one", "two"}));
}

TEST(Readers, AnEndlessLineIsRefusedWithinTheLimitsMemory) {
  struct Endless final : InputStream {
    Endless() : InputStream("endless") {}
    Result<size_t> Read(std::span<char> room) override {
      std::memset(room.data(), 'x', room.size());
      given += room.size();
      return room.size();
    }
    size_t given = 0;
  };
  auto input = std::make_unique<Endless>();
  const size_t& given = input->given;
  LineReader reader(std::move(input));
  EXPECT_TRUE(FailsWith(reader.Next().status(), Code::kInvalidArgument));
  EXPECT_GT(given, kMaxLineBytes);
  EXPECT_LT(given, 2 * kMaxLineBytes);
}

TEST(TextSearches, AgreeWithPlainLoopsOnEveryTarget) {
  std::minstd_rand random(1);
  for (size_t size = 0; size < 600; ++size) {
    std::string text(size / 3, 'a');
    for (char& c : text) c = "ab,,\0\xff"[random() % 6];
    if (size % 3 == 1 && !text.empty()) text[random() % text.size()] = "\"\r\n"[random() % 3];
    const size_t special = std::min(text.find_first_of("\"\r\n"), text.size());
    const char delimiter = size % 3 == 2 ? '\0' : ',';
    std::vector<uint32_t> expected;
    for (uint32_t i = 0; i < text.size(); ++i) {
      if (text[i] == delimiter) expected.push_back(i);
    }
    for (int i = 0; i <= static_cast<int>(simd::BestTarget()); ++i) {
      const auto target = static_cast<simd::Target>(i);
      EXPECT_EQ(simd::FindQuoteOrLineBreak(text, target), special);
      std::vector<uint32_t> found(expected.size() + simd::kSpareIndices);
      const size_t count =
          simd::FindDelimiterSearch(target)(text, delimiter, found.data(), expected.size());
      ASSERT_EQ(count, special < text.size() ? simd::kNotPlain : expected.size());
      found.resize(expected.size());
      EXPECT_TRUE(count == simd::kNotPlain || found == expected) << text;
    }
  }
}

}  // namespace
}  // namespace shoal
