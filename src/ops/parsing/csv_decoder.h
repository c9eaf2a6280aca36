#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "shoal/status.h"
#include "shoal/tensor.h"
#include "tensor/type_set.h"

namespace shoal {

inline constexpr TypeSet kCsvTypes =
    kIndexTypes | TypeSet{DType::kFloat32, DType::kFloat64, DType::kString};

struct CsvFormat {
  std::string delimiter = ",";
  bool has_quotes = true;
  // Stands for a missing value, as an empty field does.
  std::string na_value;
  // The fields to decode, or those to pass over, in rising order. At most one of the two is given.
  std::vector<int64_t> selected;
  std::vector<int64_t> excluded;
  // If not, an empty record has no fields.
  bool empty_record_has_field = false;
};

struct CsvColumn {
  // The value of a missing field. With no elements, the field is required.
  const Tensor* fallback;
  // A new tensor of the same type, one of kCsvTypes, with an element for each record.
  Tensor* output;
};

struct CsvFailure {
  int64_t record;
  std::string cause;
};

// Fails unless each default could be a scalar, or a vector of at most one element.
Status CheckCsvDefault(const PartialShape& shape, int column);

// Turns records of delimited text, as in RFC 4180, into columns. Thread-safe.
class CsvDecoder {
 public:
  // Throws Error(kInvalidArgument) if the format is contradictory, or is not for that many columns.
  CsvDecoder(CsvFormat format, size_t num_columns);

  // Decodes records [begin, end) as far as the first bad one. Long strings are views into
  // `records`; see RetainIfViewed. Threads may decode different ranges into the same outputs.
  std::optional<CsvFailure> Decode(const Tensor& records, int64_t begin, int64_t end,
                                   std::span<const CsvColumn> columns) const;

 private:
  class Tile;
  static constexpr size_t kAnyNumber = SIZE_MAX;

  const CsvFormat format_;
  // The field that each column is taken from.
  std::vector<size_t> fields_;
  size_t fewest_fields_ = 0;
  size_t most_fields_ = 0;
};

}  // namespace shoal
