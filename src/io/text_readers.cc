#include "io/text_readers.h"

#include <algorithm>

#include "base/errors.h"
#include "io/compression.h"
#include "simd/text.h"

namespace shoal {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

Status LineTooLong(const std::string& name, int64_t line, std::string_view hint) {
  return InvalidArgument("line ", line, " of '", name, "' is longer than the limit of ",
                         kMaxLineBytes >> 20, " MiB", hint);
}

}  // namespace

Result<BlockReader::Item> TextReader::Cut(bool at_end) {
  if (has_begun_) [[likely]]
    return CutText(at_end);
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  constexpr size_t kTellingBytes = 256;
  const std::string_view head = pending();
  // A pipe may give little at first, and a whole line must not wait for more.
  if (!at_end && head.size() < kTellingBytes && head.find('\n') == kNowhere) return Item();
  if (const std::string_view how = DescribeCompression(head); !how.empty()) {
    return InvalidArgument("'", name(), "' is read as plain text, but ", how);
  }
  if (head.starts_with("\xff\xfe") || head.starts_with("\xfe\xff")) {
    return InvalidArgument("'", name(), "' is UTF-16 or UTF-32 text: save it as UTF-8");
  }
  if (head.starts_with(kByteOrderMark)) Consume(kByteOrderMark.size());
  has_begun_ = true;
  return CutText(at_end);
}

Result<BlockReader::Item> LineReader::CutText(bool at_end) {
  const std::string_view text = pending();
  const size_t line_feed = text.find('\n', searched_);
  std::string_view line = text.substr(0, line_feed);
  searched_ = line.size();
  const bool is_too_long = line.size() > kMaxLineBytes;
  if (line_feed == kNowhere && !at_end && !is_too_long) return Item();
  const size_t first_cr = line.find('\r');
  // Dropping the CRs of such a file would quietly make one line of it.
  if (count() == 0 && line_feed == kNowhere && line.find_first_not_of('\r', first_cr) != kNowhere) {
    return InvalidArgument("the lines of '", name(),
                           "' end with CR alone: save it with LF or CRLF");
  }
  if (is_too_long) return LineTooLong(name(), count() + 1, "");
  Consume(line.size() + (line_feed == kNowhere ? 0 : 1));
  searched_ = 0;
  if (first_cr != kNowhere) {
    char* const begin = const_cast<char*>(line.data());
    line = {begin, std::remove(begin + first_cr, begin + line.size(), '\r')};
  }
  return line_feed == kNowhere && line.empty() ? Item() : Item(line);
}

int64_t CsvRecordReader::LinesIn(std::string_view record) {
  int64_t lines = 1;
  for (size_t at = record.find('\n'); at != kNowhere; at = record.find('\n', at + 1)) ++lines;
  return lines;
}

size_t CsvRecordReader::FindEnd(std::string_view text) {
  for (;; ++searched_) {
    searched_ += simd::FindQuoteOrLineBreak(text.substr(searched_));
    if (searched_ == text.size()) return kNowhere;
    if (text[searched_] != '"') {
      if (!is_in_quotes_) return searched_;
    } else if (is_in_quotes_) {
      is_in_quotes_ = false;
      last_closing_quote_ = searched_;
    } else {
      // A quote opens a field, or is the second of a pair. Any other is for the decoder to refuse.
      is_in_quotes_ = has_quotes_ && (searched_ == 0 || text[searched_ - 1] == delimiter_ ||
                                      last_closing_quote_ == searched_ - 1);
    }
  }
}

Result<BlockReader::Item> CsvRecordReader::CutText(bool at_end) {
  if (follows_cr_ && !pending().empty()) {
    if (pending().front() == '\n') Consume(1);
    follows_cr_ = false;
  }
  const std::string_view text = pending();
  const size_t end = FindEnd(text);
  const std::string_view record = text.substr(0, end);
  if (record.size() > kMaxLineBytes) {
    return LineTooLong(name(), next_line_, is_in_quotes_ ? ": a quote in it is not closed" : "");
  }
  if (end == kNowhere && (!at_end || text.empty())) return Item();
  follows_cr_ = end != kNowhere && text[end] == '\r';
  next_line_ += last_closing_quote_ == kNowhere ? 1 : LinesIn(record);
  Consume(record.size() + (end == kNowhere ? 0 : 1));
  searched_ = 0;
  last_closing_quote_ = kNowhere;
  is_in_quotes_ = false;
  return Item(record);
}

}  // namespace shoal
