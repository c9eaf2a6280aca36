#include "ops/parsing/csv_decoder.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <array>
#include <functional>

#include "base/errors.h"
#include "base/printable.h"
#include "ops/support/parse_number.h"
#include "simd/text.h"
#include "tensor/string_arena.h"

namespace shoal {
namespace {

constexpr int64_t kMostRowsInTile = 32;
constexpr size_t kBoundsInTile = 2048;
constexpr size_t kMostCsvRecordBytes = UINT32_MAX - 1;

std::string CsvExcerpt(std::string_view text) {
  constexpr size_t kMostBytes = 80;
  return StrCat("'", Printable(text.substr(0, kMostBytes)),
                text.size() > kMostBytes ? "...'" : "'");
}

// Names the separator that would split `record` into enough fields, if one of the usual ones would.
std::string SeparatorHint(std::string_view record, char delimiter, size_t fields) {
  record = StripAsciiSpace(record);
  for (const char other : {',', ';', '\t', '|', ' '}) {
    const size_t count = std::ranges::count(record, other);
    if (other != delimiter && count > 0 && count + 1 >= fields &&
        (other != ' ' || count < fields)) {
      const std::string shown = other == '\t' ? "\\t" : std::string(1, other);
      return StrCat(". If its separator is '", shown, "', pass that as field_delim");
    }
  }
  return "";
}

// Most numbers in data files are short counts, which every type holds exactly.
template <typename T>
[[gnu::always_inline]] inline bool ParseCsvNumber(std::string_view text, T& value) {
  constexpr size_t kMostExactDigits = 7;
  if (text.size() > kMostExactDigits) return ParseNumber(text, value);
  int32_t number = 0;
  for (const char c : text) {
    if (c < '0' || c > '9') return ParseNumber(text, value);
    number = 10 * number + (c - '0');
  }
  value = static_cast<T>(number);
  return true;
}

void RequireRising(const std::vector<int64_t>& fields, std::string_view what) {
  if (std::ranges::adjacent_find(fields, std::greater_equal()) != fields.end() ||
      (!fields.empty() && fields.front() < 0)) {
    throw Error(InvalidArgument(what, " must be strictly increasing and not negative, but is [",
                                StrJoin(fields), "]"));
  }
}

}  // namespace

// A few records that are split into fields, and then converted column by column, so that each inner
// loop has one type and one output.
class CsvDecoder::Tile {
 public:
  Tile(const CsvDecoder& decoder, std::span<const TensorString> records, int64_t begin, int64_t end)
      : decoder_(decoder), format_(decoder.format_), records_(records) {
    most_ = decoder.most_fields_ == kAnyNumber ? decoder.fewest_fields_ : decoder.most_fields_;
    if (most_ > kBoundsInTile) {
      // No record has more fields than bytes, whichever are asked for.
      size_t longest = 0;
      for (int64_t i = begin; i < end; ++i) longest = std::max(longest, records[i].size());
      most_ = std::min(most_, longest + 1);
    }
    capacity_ =
        std::clamp<int64_t>(kBoundsInTile / stride(), 1, std::min(kMostRowsInTile, end - begin));
    bounds_.resize(capacity_ * stride() + simd::kSpareIndices);
  }

  int64_t capacity() const { return capacity_; }
  // Why the last Decode failed.
  std::string& cause() { return cause_; }

  bool Decode(int64_t first, int64_t count, std::span<const CsvColumn> columns) {
    first_ = first;
    count_ = count;
    for (int64_t row = 0; row < count; ++row) {
      if (!Split(row)) return false;
    }
    for (size_t i = 0; i < columns.size(); ++i) {
      if (!Convert(columns[i], decoder_.fields_[i])) return false;
    }
    return true;
  }

 private:
  size_t stride() const { return most_ + 2; }
  std::string_view record(int64_t row) const { return records_[first_ + row]; }
  // Calls convert(row, the field's text or nothing if it is missing), until that returns false.
  template <typename Convert>
  bool ForEachRow(size_t field, const Convert& convert) const {
    const std::string_view na_value = format_.na_value;
    const uint32_t* bounds = bounds_.data() + field;
    const size_t step = stride();
    for (int64_t row = 0, count = count_; row < count; ++row, bounds += step) {
      const uint32_t begin = bounds[0] + 1;
      std::string_view text(texts_[row] + begin, bounds[1] - begin);
      if (!na_value.empty() && text == na_value) text = {};
      if (!convert(row, text)) return false;
    }
    return true;
  }
  template <typename... Pieces>
  [[gnu::cold]] bool Refuse(const Pieces&... pieces) {
    cause_ = StrCat(pieces...);
    return false;
  }

  bool Split(int64_t row) {
    const std::string_view text = record(row);
    if (text.size() > kMostCsvRecordBytes) return Refuse("it is longer than the limit of 4 GiB");
    uint32_t* const bounds = &bounds_[row * stride()];
    bounds[0] = UINT32_MAX;
    const size_t found = search_(text, format_.delimiter[0], bounds + 1, most_);
    if (found == simd::kNotPlain || !IsFieldCount(found + 1) || text.empty()) [[unlikely]] {
      return SplitCarefully(row, bounds);
    }
    if (found <= most_) bounds[found + 1] = text.size();
    texts_[row] = text.data();
    return true;
  }

  bool IsFieldCount(size_t count) const {
    return count >= decoder_.fewest_fields_ && count <= decoder_.most_fields_;
  }

  // Copies the fields, without their quotes, to a text of the row's own.
  [[gnu::noinline]] bool SplitCarefully(int64_t row, uint32_t* bounds) {
    const std::string_view text = record(row);
    if (text.empty() && !(format_.empty_record_has_field && IsFieldCount(1))) {
      return Refuse("expected ", decoder_.fewest_fields_, " fields, but the line is empty");
    }
    unquoted_.resize(capacity_);
    std::string& copy = unquoted_[row];
    copy.clear();
    size_t count = 0;
    for (size_t at = 0; at <= text.size(); ++at) {
      // TensorFlow passes over line breaks before a field. If only they are left, there is none.
      const size_t start = text.find_first_not_of("\r\n", at);
      if (start == std::string_view::npos && at < text.size()) break;
      at = std::min(start, text.size());
      const bool is_quoted = format_.has_quotes && at < text.size() && text[at] == '"';
      if (!(is_quoted ? CopyQuoted(text, count, at, copy) : CopyBare(text, count, at, copy))) {
        cause_ += SeparatorHint(text, format_.delimiter[0], decoder_.fewest_fields_);
        return false;
      }
      if (++count <= most_) bounds[count] = copy.size();
      copy += format_.delimiter[0];
      if (count == decoder_.fewest_fields_ && decoder_.most_fields_ == kAnyNumber) break;
    }
    texts_[row] = copy.data();
    if (IsFieldCount(count)) return true;
    return Refuse("expected ", decoder_.most_fields_ == kAnyNumber ? "at least " : "",
                  decoder_.fewest_fields_, " fields, but found ", count, " in ", CsvExcerpt(text),
                  SeparatorHint(text, format_.delimiter[0], decoder_.fewest_fields_));
  }

  // These two take the field at `at`, and leave that at the delimiter or the end.
  bool CopyBare(std::string_view text, size_t field, size_t& at, std::string& copy) {
    const size_t begin = at;
    for (; at < text.size() && text[at] != format_.delimiter[0]; ++at) {
      if (text[at] == '\r' || text[at] == '\n' || (text[at] == '"' && format_.has_quotes)) {
        return Refuse("field ", field, " is unquoted, so it cannot have a ",
                      text[at] == '"' ? "quote" : "line break",
                      " in it: ", CsvExcerpt(text.substr(begin)));
      }
    }
    copy += text.substr(begin, at - begin);
    return true;
  }

  bool CopyQuoted(std::string_view text, size_t field, size_t& at, std::string& copy) {
    for (const size_t begin = at;; copy += '"') {
      const size_t quote = text.find('"', ++at);
      if (quote == std::string_view::npos) {
        return Refuse("field ", field, " has no closing quote: ", CsvExcerpt(text.substr(begin)));
      }
      copy += text.substr(at, quote - at);
      at = quote + 1;
      if (at == text.size() || text[at] == format_.delimiter[0]) return true;
      if (text[at] != '"') {
        return Refuse("a quote inside field ", field,
                      " must be doubled: ", CsvExcerpt(text.substr(begin)));
      }
    }
  }

  bool Convert(const CsvColumn& column, size_t field) {
    switch (column.output->dtype()) {
      case DType::kInt32:
        return ConvertNumbers<int32_t>(column, field);
      case DType::kInt64:
        return ConvertNumbers<int64_t>(column, field);
      case DType::kFloat32:
        return ConvertNumbers<float>(column, field);
      case DType::kFloat64:
        return ConvertNumbers<double>(column, field);
      default:
        return ConvertStrings(column, field);
    }
  }

  template <typename T>
  bool ConvertNumbers(const CsvColumn& column, size_t field) {
    T* const values = column.output->mutable_data<T>() + first_;
    const T* const fallback = column.fallback->size() == 0 ? nullptr : column.fallback->data<T>();
    return ForEachRow(field, [&](int64_t row, std::string_view text) {
      if (!text.empty()) {
        return ParseCsvNumber(text, values[row]) || RefuseNumber(row, text, field, DTypeOf<T>());
      }
      if (fallback == nullptr) return RefuseMissing(row, field);
      values[row] = *fallback;
      return true;
    });
  }

  [[gnu::flatten]] bool ConvertStrings(const CsvColumn& column, size_t field) {
    StringWriter writer(*column.output);
    const bool is_required = column.fallback->size() == 0;
    const std::string_view fallback = is_required ? "" : column.fallback->strings()[0].view();
    return ForEachRow(field, [&, first = first_](int64_t row, std::string_view text) {
      if (text.empty()) {
        if (is_required) return RefuseMissing(row, field);
        if (!fallback.empty()) writer.Set(first + row, fallback);
      } else if (text.size() <= TensorString::kMaxInline || texts_[row] == record(row).data()) {
        writer.View(first + row, text);
      } else {
        writer.Set(first + row, text);
      }
      return true;
    });
  }

  [[gnu::noinline]] bool RefuseMissing(int64_t row, size_t field) {
    return Refuse("field ", field, " is required, but is missing in ", CsvExcerpt(record(row)));
  }

  [[gnu::noinline]] bool RefuseNumber(int64_t row, std::string_view text, size_t field,
                                      DType dtype) {
    bool has_numbers = false;
    for (const size_t other : decoder_.fields_) {
      const uint32_t* const bounds = &bounds_[row * stride() + other];
      const uint32_t begin = bounds[0] + 1;
      double number = 0;
      has_numbers |=
          begin < bounds[1] && ParseNumber({texts_[row] + begin, bounds[1] - begin}, number);
    }
    const std::string_view hint = text.starts_with("\xef\xbb\xbf")
                                      ? ". It starts with a byte order mark"
                                  : has_numbers ? ""
                                                : ". If this line is a header, skip it";
    return Refuse("field ", field, " is not a valid ", dtype, ": ", CsvExcerpt(text), hint);
  }

  const CsvDecoder& decoder_;
  const CsvFormat& format_;
  const std::span<const TensorString> records_;
  const simd::DelimiterSearch search_ = simd::FindDelimiterSearch();
  // How many fields of a record have their bounds noted.
  size_t most_ = 0;
  int64_t capacity_ = 0;
  int64_t first_ = 0;
  int64_t count_ = 0;
  // Field i of a row lies between the bytes of its text at bounds i and i + 1, the first being -1.
  std::array<const char*, kMostRowsInTile> texts_;
  absl::InlinedVector<uint32_t, kBoundsInTile + simd::kSpareIndices> bounds_;
  std::vector<std::string> unquoted_;
  std::string cause_;
};

Status CheckCsvDefault(const PartialShape& shape, int column) {
  if (shape.rank() <= 0 || (shape.rank() == 1 && shape.dim(0) <= 1)) return OkStatus();
  return InvalidArgument("default ", column, " must be a scalar or a vector of at most one ",
                         "element, but its shape is ", shape);
}

CsvDecoder::CsvDecoder(CsvFormat format, size_t num_columns) : format_(std::move(format)) {
  if (format_.delimiter.size() != 1) {
    throw Error(InvalidArgument("field_delim must be one byte, not '", format_.delimiter, "'"));
  }
  RequireRising(format_.selected, "select_cols");
  RequireRising(format_.excluded, "exclude_cols");
  if (format_.selected.empty()) {
    // Fields beyond the last column are allowed only while they are excluded.
    auto excluded = format_.excluded.begin();
    for (;; ++most_fields_) {
      if (excluded != format_.excluded.end() && *excluded == static_cast<int64_t>(most_fields_)) {
        ++excluded;
      } else if (fields_.size() < num_columns) {
        fields_.push_back(most_fields_);
      } else {
        break;
      }
    }
  } else if (!format_.excluded.empty()) {
    throw Error(InvalidArgument("either select_cols or exclude_cols must be empty"));
  } else if (format_.selected.size() != num_columns) {
    throw Error(InvalidArgument("select_cols has ", format_.selected.size(),
                                " fields, but there are ", num_columns, " defaults"));
  } else {
    fields_.assign(format_.selected.begin(), format_.selected.end());
    most_fields_ = kAnyNumber;
  }
  fewest_fields_ = fields_.empty() ? 0 : fields_.back() + 1;
}

std::optional<CsvFailure> CsvDecoder::Decode(const Tensor& records, int64_t begin, int64_t end,
                                             std::span<const CsvColumn> columns) const {
  if (begin >= end) return std::nullopt;
  Tile tile(*this, records.strings(), begin, end);
  for (int64_t first = begin; first < end; first += tile.capacity()) {
    const int64_t count = std::min(tile.capacity(), end - first);
    if (tile.Decode(first, count, columns)) continue;
    // One at a time, so that all the records before the first bad one are complete.
    for (int64_t record = first; record < first + count; ++record) {
      if (!tile.Decode(record, 1, columns)) return CsvFailure{record, std::move(tile.cause())};
    }
  }
  return std::nullopt;
}

}  // namespace shoal
