// The first byte picks a reader and a compression, and the rest is a file.

#include "io/compression.h"
#include "io/fixed_length_reader.h"
#include "io/records.h"
#include "io/text_readers.h"
#include "support/streams.h"
#include "targets.h"

namespace shoal::fuzz {
namespace {

using namespace std::string_literals;

std::unique_ptr<BlockReader> ReaderFor(int kind, std::unique_ptr<InputStream> input) {
  if (kind == 0) return std::make_unique<LineReader>(std::move(input));
  if (kind == 1) return std::make_unique<CsvRecordReader>(std::move(input), ',', true);
  if (kind == 2) return std::make_unique<RecordReader>(std::move(input));
  return std::make_unique<FixedLengthReader>(
      std::move(input),
      FixedLengthReader::Layout{.header_bytes = 1, .record_bytes = 3, .footer_bytes = 2});
}

bool Run(std::string_view input) {
  if (input.empty()) return false;
  const auto choice = static_cast<uint8_t>(input[0]);
  const auto read = [&](size_t piece) {
    auto stream = Decompressed(std::make_unique<Trickle>(input.substr(1), piece),
                               static_cast<Compression>(choice / 4 % 3));
    return ReadAll(*ReaderFor(choice % 4, std::move(stream).ValueOrThrow()));
  };
  const auto [items, status] = read(SIZE_MAX);
  if (!status.ok()) return false;
  const auto [trickled, trickled_status] = read(1 + choice / 12);
  Require(trickled_status.ok() && trickled == items, "how the bytes arrive changes nothing");
  return true;
}

std::vector<std::string> Seeds() {
  return {"\0\xef\xbb\xbfone\r\n\ntwo"s,         "\1a,\"b\r\n\"\"c\"\r\nd\re\n",
          "\2"s + Framed({"one", ""}),           "\3HabcdefFF",
          "\x08"s + kGzipOfLines + kGzipOfLines, "\4"s + kZlibOfLines};
}

}  // namespace

const Target kFiles = {"files", Run, Seeds};

}  // namespace shoal::fuzz
