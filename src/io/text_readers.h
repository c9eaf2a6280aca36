#pragma once

#include "io/block_reader.h"

// Text files. Both readers drop a UTF-8 byte order mark, and need no line break at the end. They
// fail with kInvalidArgument for UTF-16, for compressed data and for a line beyond the limit.
namespace shoal {

inline constexpr size_t kMaxLineBytes = size_t{64} << 20;

class TextReader : public BlockReader {
 public:
  using BlockReader::BlockReader;

 protected:
  // Like Cut, once the start of the file has been dealt with.
  virtual Result<Item> CutText(bool at_end) = 0;

 private:
  Result<Item> Cut(bool at_end) final;

  bool has_begun_ = false;
};

// Gives lines without their LF, and without any CR. count() is the number of the last one.
class LineReader final : public TextReader {
 public:
  using TextReader::TextReader;

 private:
  Result<Item> CutText(bool at_end) override;

  // This many pending bytes are known to have no LF.
  size_t searched_ = 0;
};

// Gives the records of a CSV file. One ends with LF, CRLF or CR, unless that is in a quoted field.
class CsvRecordReader final : public TextReader {
 public:
  CsvRecordReader(std::unique_ptr<InputStream> input, char delimiter, bool has_quotes)
      : TextReader(std::move(input)), delimiter_(delimiter), has_quotes_(has_quotes) {}

  // The number of the line on which the next record begins.
  int64_t next_line() const { return next_line_; }
  // How many lines a record takes up.
  static int64_t LinesIn(std::string_view record);

 private:
  Result<Item> CutText(bool at_end) override;
  // The size of the first record of `text`, or npos if it has not ended yet.
  size_t FindEnd(std::string_view text);

  const char delimiter_;
  const bool has_quotes_;
  int64_t next_line_ = 1;
  // How far the search for the record's end has come, and what it has seen.
  size_t searched_ = 0;
  size_t last_closing_quote_ = std::string_view::npos;
  bool is_in_quotes_ = false;
  bool follows_cr_ = false;
};

}  // namespace shoal
