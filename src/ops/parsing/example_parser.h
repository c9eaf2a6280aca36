#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "ops/parsing/example_wire.h"
#include "shoal/tensor.h"

// Turns batches of serialized Examples and SequenceExamples into tensors, on all cores. A bad
// record throws Error(kInvalidArgument), which names it and the feature.
namespace shoal {

struct FeatureSpec {
  enum class Form : uint8_t {
    // Each record has one value of `shape`.
    kFixed,
    // Each record has any number of values of `shape`, and is padded to the longest.
    kPadded,
    kSparse,
    kRagged,
  };

  Form form = Form::kFixed;
  // float32, int64 or string.
  DType dtype = DType::kInvalid;
  Shape shape;
  // The type of a ragged feature's splits: int32 or int64.
  DType split_type = DType::kInt64;
};

struct ParsedFeature {
  Tensor values;
  // Of a sparse feature, its indices; of a ragged one, the splits between records; of a padded
  // feature list, each record's number of steps.
  Tensor outer;
  // Of a sparse feature, its dense shape; of a ragged feature list, the splits between steps.
  Tensor inner;
};

// A scalar or a vector of records. The results for a scalar have no axis for the batch.
struct ExampleBatch {
  bool is_single() const { return records.rank() == 0; }
  // The shape of a result that has `each` for each record.
  Shape ShapeOf(Shape each) const;

  [[noreturn, gnu::noinline]] void Refuse(int64_t record, std::string_view cause) const;
  [[noreturn, gnu::noinline]] void RefuseMalformed(int64_t record) const;
  // WantedKeys::Find, which refuses a malformed record.
  void Find(int64_t record, const WantedKeys& keys, MapField field, std::string_view* found) const;
  // Refuses a list that is not of the spec's type.
  void CheckType(int64_t record, std::string_view key, const FeatureSpec& spec, DType found) const {
    if (found != spec.dtype && found != DType::kInvalid) [[unlikely]]
      RefuseType(record, key, spec, found);
  }
  [[noreturn, gnu::noinline]] void RefuseType(int64_t record, std::string_view key,
                                              const FeatureSpec& spec, DType found) const;

  const Tensor& records;
  // For messages: none, or one for each record.
  std::span<const TensorString> names;
};

// The features of Examples, or the context of SequenceExamples. There is one of `keys`, `defaults`
// and `results` for each spec. A fixed feature's default has its shape, or no elements if the
// feature is required; a padded one's is the one element to pad with; the others' are not used.
void ParseFeatures(const ExampleBatch& batch, const WantedKeys& keys,
                   std::span<const FeatureSpec> specs, std::span<const Tensor* const> defaults,
                   std::span<ParsedFeature> results);

// The feature lists of SequenceExamples; none is kFixed. A padded one has a value of its shape in
// each step, is padded with zeros, and must be there unless it `may_be_missing`.
void ParseFeatureLists(const ExampleBatch& batch, const WantedKeys& keys,
                       std::span<const FeatureSpec> specs, const std::vector<bool>& may_be_missing,
                       std::span<ParsedFeature> results);

}  // namespace shoal
