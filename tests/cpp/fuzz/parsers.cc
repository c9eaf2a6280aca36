// The first byte picks a format, and the rest is records, as CSV text or as (Sequence)Examples.

#include <cstring>

#include "base/bytes.h"
#include "base/str_cat.h"
#include "ops/parsing/csv_decoder.h"
#include "ops/parsing/example_parser.h"
#include "ops/parsing/records.h"
#include "targets.h"
#include "tensor/storage.h"

namespace shoal::fuzz {
namespace {

using namespace std::string_literals;
using Form = FeatureSpec::Form;

constexpr std::string_view kRecordMark = "<>";

// Each record lies in memory of its own size, so that a sanitizer sees a read beyond it.
Tensor RecordsIn(std::string_view input) {
  const std::vector<std::string_view> parts = Split(input, kRecordMark);
  Tensor records(DType::kString, {std::ssize(parts)});
  StringWriter writer(records);
  for (int64_t i = 0; i < records.size(); ++i) {
    const auto bytes = std::make_shared<std::vector<char>>(parts[i].begin(), parts[i].end());
    writer.Retain(TensorStorage::ShareBytes(bytes->data(), bytes->size(), bytes));
    writer.View(i, {bytes->data(), bytes->size()});
  }
  return records;
}

bool AreEqual(const Tensor& a, const Tensor& b) {
  if (a.size() != b.size()) return false;
  if (a.dtype() == DType::kString) return std::ranges::equal(a.strings(), b.strings());
  return a.size() == 0 || std::memcmp(a.raw(), b.raw(), a.byte_size()) == 0;
}

bool DecodesAsCsv(uint8_t choice, const Tensor& records) {
  CsvFormat format{.has_quotes = (choice & 2) == 0, .na_value = "NA"};
  if ((choice & 4) != 0) format.selected = {0, 2, 3, 70};
  if ((choice & 12) == 8) format.excluded = {1, 5};
  format.empty_record_has_field = (choice & 16) != 0;
  const std::vector<Tensor> defaults = {Tensor(DType::kInt32, {0}), Tensor::Scalar(0.5F),
                                        Tensor::Scalar("none"s), Tensor::Scalar(0.25)};
  const CsvDecoder decoder(format, defaults.size());
  const auto decode = [&](int64_t step, std::vector<Tensor>& outputs) {
    std::vector<CsvColumn> columns;
    outputs.reserve(defaults.size());
    for (const Tensor& fallback : defaults) {
      columns.push_back({&fallback, &outputs.emplace_back(fallback.dtype(), records.shape())});
    }
    for (int64_t begin = 0; begin < records.size(); begin += step) {
      if (const auto bad = decoder.Decode(records, begin, begin + step, columns))
        return bad->record;
    }
    return records.size();
  };
  std::vector<Tensor> together;
  std::vector<Tensor> apart;
  const int64_t good = decode(records.size(), together);
  Require(decode(1, apart) == good, "a batch fails at its first bad record");
  for (size_t i = 0; i < defaults.size(); ++i) {
    Require(AreEqual(together[i].Rows(0, good), apart[i].Rows(0, good)),
            "a record gives the same alone as in a batch");
  }
  return good == records.size();
}

// The values of each feature, and then of each feature list.
std::vector<ParsedFeature> ParseAll(const Tensor& records) {
  static const std::vector<std::string> kKeys = {"s", "f", "i", "a long key of a feature"};
  static const WantedKeys kWanted(kKeys);
  const FeatureSpec features[] = {{Form::kSparse, DType::kString},
                                  {Form::kFixed, DType::kFloat32, {2}},
                                  {Form::kRagged, DType::kInt64, {}, DType::kInt32},
                                  {Form::kPadded, DType::kString, {2}}};
  const FeatureSpec lists[] = {{Form::kRagged, DType::kString},
                               {Form::kPadded, DType::kFloat32, {2}},
                               {Form::kSparse, DType::kInt64},
                               {Form::kPadded, DType::kString}};
  const Tensor pair = Tensor::Vector({1.0F, 2.0F});
  const Tensor padding = Tensor::Scalar("a long string to pad with"s);
  const Tensor* const defaults[] = {nullptr, &pair, nullptr, &padding};
  std::vector<ParsedFeature> results(8);
  ParseFeatures({records}, kWanted, features, defaults, results);
  ParseFeatureLists({records}, kWanted, lists, {true, true, true, true},
                    std::span(results).last(4));
  return results;
}

bool ParsesAsExamples(const Tensor& records) {
  std::vector<ParsedFeature> together;
  try {
    together = ParseAll(records);
  } catch (const Error& error) {
    Require(
        error.code() == Code::kResourceExhausted || error.status().message().starts_with("record "),
        "a refusal names the record");
    return false;
  }
  const std::vector<ParsedFeature> first = ParseAll(records.Rows(0, 1).Reshaped({}));
  for (const int flat : {0, 2, 4, 6}) {
    Require(AreEqual(first[flat].values, together[flat].values.Rows(0, first[flat].values.size())),
            "a record gives the same alone as in a batch");
  }
  return true;
}

bool Run(std::string_view input) try {
  if (input.empty()) return false;
  const Tensor records = RecordsIn(input.substr(1));
  return (input[0] & 1) == 0 ? DecodesAsCsv(input[0], records) : ParsesAsExamples(records);
} catch (const Error& error) {
  Require(error.code() == Code::kResourceExhausted, "only a lack of memory is thrown");
  return false;
}

std::string Field(int number, const std::string& content) {
  std::string field(1, static_cast<char>(number << 3 | 2));
  PutString(field, content);
  return field;
}

std::vector<std::string> Seeds() {
  const auto entry = [](const std::string& key, const std::string& value) {
    return Field(1, Field(1, key) + Field(2, value));
  };
  const std::string words = Field(1, Field(1, "one") + Field(1, std::string(130, 'w')));
  const std::string floats = Field(2, Field(1, "\0\0\x80\x3f\0\0\0\x40"s));
  const std::string ints = Field(3, Field(1, "\1\xff\1") + "\x08\5");
  const std::string context =
      Field(1, entry("s", Field(1, Field(1, "short"))) + entry("f", floats) + entry("i", ints) +
                   entry("a long key of a feature", words));
  const std::string lists = Field(2, entry("s", Field(1, words)) + entry("i", Field(1, ints)) +
                                         entry("f", Field(1, floats) + Field(1, floats)));
  return {"\0001,2.5,a field of more than fifteen bytes,-1e3<>2,,\"say \"\"hi\"\"\",NA"s,
          "\0041,x,2,y" + std::string(70, ','), "\0101,x,2,y,3,x",
          StrCat("\1", context, lists, kRecordMark, kRecordMark, context)};
}

}  // namespace

const Target kParsers = {"parsers", Run, Seeds};

}  // namespace shoal::fuzz
