#pragma once

#include <string_view>
#include <vector>

#include "graph/shape_context.h"
#include "ops/parsing/example_parser.h"
#include "tensor/type_set.h"

// The six ops that parse Examples differ only in where they put their arguments.
namespace shoal {

inline constexpr TypeSet kExampleTypes = {DType::kFloat32, DType::kInt64, DType::kString};

struct ExampleDialect {
  // Each gives the sparse keys, then the dense ones, then any ragged ones: those of the features,
  // and then those of the feature lists. Inputs that hold keys begin at index 2.
  enum class Keys : uint8_t { kInAttrs, kScalarInputs, kVectorInputs };

  // The rank of the records: 0 or 1, or -1 for either.
  int rank;
  Keys keys;
  bool has_lists;
};

// What the attrs of one node say.
struct ExampleSignature {
  struct Output {
    size_t feature;
    Tensor ParsedFeature::*part;
  };

  // Fails with kInvalidArgument if the attrs do not agree with one another.
  static Result<ExampleSignature> Of(ExampleDialect dialect, const Attrs& attrs);
  // Sets the outputs' shapes, for records of that shape.
  void SetShapes(const PartialShape& records, ShapeContext& context) const;
  bool is_list(size_t feature) const { return feature >= num_features; }

  // The features, and then the feature lists, in the order of their keys.
  std::vector<FeatureSpec> specs;
  size_t num_features = 0;
  // How many keys each list of them has.
  std::vector<size_t> key_counts;
  // The keys, if they are in attrs.
  std::vector<std::string> keys;
  std::vector<Output> outputs;
  // The dense features have a default each, in consecutive inputs.
  size_t first_dense = 0;
  size_t num_dense = 0;
  int first_default_input = 0;
  // The input that names the records, or -1.
  int names_input = -1;
};

}  // namespace shoal
