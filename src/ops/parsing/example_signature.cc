#include "ops/parsing/example_signature.h"

#include <algorithm>

#include "base/errors.h"

namespace shoal {
namespace {

using SpecForm = FeatureSpec::Form;
using KeyPlace = ExampleDialect::Keys;

// Reads the attrs of the features ("" or "context_") or of the feature lists ("feature_list_").
class SpecGroupReader {
 public:
  SpecGroupReader(ExampleDialect dialect, const Attrs& attrs, std::string_view prefix,
                  ExampleSignature& signature)
      : dialect_(dialect),
        attrs_(attrs),
        prefix_(prefix),
        is_list_(prefix == "feature_list_"),
        signature_(signature) {}

  Status Read() {
    SHOAL_RETURN_IF_ERROR(ReadSparse());
    SHOAL_RETURN_IF_ERROR(ReadDense());
    return dialect_.keys == KeyPlace::kVectorInputs ? ReadRagged() : OkStatus();
  }

 private:
  std::string Name(std::string_view rest) const { return StrCat(prefix_, rest); }

  Status CheckLength(const std::string& attr, size_t count) const {
    const AttrValue& value = attrs_[attr];
    const int64_t length =
        value.is_list() ? static_cast<int64_t>(value.list_size()) : value.AsInt();
    if (length == static_cast<int64_t>(count)) return OkStatus();
    return InvalidArgument("attr '", attr, "' is for ", length, " features, but there are ", count);
  }

  // Adds a feature for each type in the attr, and returns them.
  Result<std::span<FeatureSpec>> Add(const std::string& attr, SpecForm form,
                                     std::string_view keys) {
    const std::vector<DType>& types = attrs_[attr].AsTypes();
    for (const DType dtype : types) {
      if (!kExampleTypes.Has(dtype)) {
        return InvalidArgument("attr '", attr, "' has ", dtype, ", but may have ", kExampleTypes);
      }
      signature_.specs.push_back({.form = form, .dtype = dtype});
    }
    signature_.key_counts.push_back(types.size());
    if (dialect_.keys == KeyPlace::kInAttrs) {
      SHOAL_RETURN_IF_ERROR(CheckLength(Name(keys), types.size()));
      const std::vector<std::string>& given = attrs_[Name(keys)].AsStrings();
      signature_.keys.insert(signature_.keys.end(), given.begin(), given.end());
    }
    return std::span(signature_.specs).last(types.size());
  }

  // Adds an output for each of the features that were added last.
  void AddOutputs(Tensor ParsedFeature::*part) {
    const size_t end = signature_.specs.size();
    for (size_t i = end - signature_.key_counts.back(); i < end; ++i) {
      signature_.outputs.push_back({i, part});
    }
  }

  Status ReadSparse() {
    SHOAL_ASSIGN_OR_RETURN(const auto specs,
                           Add(Name("sparse_types"), SpecForm::kSparse, "sparse_keys"));
    const bool has_n = dialect_.has_lists || dialect_.keys == KeyPlace::kScalarInputs;
    SHOAL_RETURN_IF_ERROR(CheckLength(has_n ? "N" + Name("sparse") : "num_sparse", specs.size()));
    AddOutputs(&ParsedFeature::outer);
    AddOutputs(&ParsedFeature::values);
    AddOutputs(&ParsedFeature::inner);
    return OkStatus();
  }

  Status ReadDense() {
    if (!is_list_) signature_.first_dense = signature_.specs.size();
    const std::string types = is_list_ ? Name("dense_types") : "T" + Name("dense");
    SHOAL_ASSIGN_OR_RETURN(const auto specs, Add(types, SpecForm::kPadded, "dense_keys"));
    if (!is_list_) signature_.num_dense = specs.size();
    if (is_list_ || dialect_.keys == KeyPlace::kScalarInputs) {
      SHOAL_RETURN_IF_ERROR(CheckLength("N" + Name("dense"), specs.size()));
    }
    SHOAL_RETURN_IF_ERROR(CheckLength(Name("dense_shapes"), specs.size()));
    for (size_t i = 0; i < specs.size(); ++i) {
      const PartialShape& given = attrs_[Name("dense_shapes")].AsShapes()[i];
      const bool has_steps = !is_list_ && given.rank() > 0 && given.dim(0) == kUnknownDim;
      const PartialShape shape = has_steps ? given.Slice(1, given.rank()) : given;
      if (!shape.IsFullyKnown()) {
        return InvalidArgument("too little is known of the shape ", given, " of dense feature ", i);
      }
      specs[i].shape = shape.ToShape();
      if (!is_list_ && !has_steps) specs[i].form = SpecForm::kFixed;
    }
    AddOutputs(&ParsedFeature::values);
    if (is_list_ && dialect_.rank != 0) AddOutputs(&ParsedFeature::outer);
    return OkStatus();
  }

  Status ReadRagged() {
    SHOAL_ASSIGN_OR_RETURN(const auto specs,
                           Add(Name("ragged_value_types"), SpecForm::kRagged, ""));
    SHOAL_RETURN_IF_ERROR(CheckLength(Name("ragged_split_types"), specs.size()));
    for (size_t i = 0; i < specs.size(); ++i) {
      specs[i].split_type = attrs_[Name("ragged_split_types")].AsTypes()[i];
      if (!kIndexTypes.Has(specs[i].split_type)) {
        return InvalidArgument("splits must be one of ", kIndexTypes, ", not ",
                               specs[i].split_type);
      }
    }
    AddOutputs(&ParsedFeature::values);
    AddOutputs(&ParsedFeature::outer);
    if (is_list_) AddOutputs(&ParsedFeature::inner);
    return OkStatus();
  }

  const ExampleDialect dialect_;
  const Attrs& attrs_;
  const std::string_view prefix_;
  const bool is_list_;
  ExampleSignature& signature_;
};

PartialShape ShapeOfPart(const FeatureSpec& spec, Tensor ParsedFeature::*part, bool is_list,
                         const PartialShape& records) {
  const bool is_values = part == &ParsedFeature::values;
  const int64_t rank = records.has_rank() ? records.rank() + (is_list ? 2 : 1) : kUnknownDim;
  switch (spec.form) {
    case SpecForm::kFixed:
      return records.Concat(spec.shape);
    case SpecForm::kPadded:
      return is_values ? records.Concat({kUnknownDim}).Concat(spec.shape) : records;
    case SpecForm::kSparse:
      if (part == &ParsedFeature::outer) return {kUnknownDim, rank};
      return {is_values ? kUnknownDim : rank};
    default:
      const bool is_counted =
          part == &ParsedFeature::outer && records.rank() == 1 && records.IsFullyKnown();
      return {is_counted ? records.num_elements() + 1 : kUnknownDim};
  }
}

}  // namespace

Result<ExampleSignature> ExampleSignature::Of(ExampleDialect dialect, const Attrs& attrs) {
  ExampleSignature signature;
  SHOAL_RETURN_IF_ERROR(
      SpecGroupReader(dialect, attrs, dialect.has_lists ? "context_" : "", signature).Read());
  signature.num_features = signature.specs.size();
  if (dialect.has_lists) {
    SHOAL_RETURN_IF_ERROR(SpecGroupReader(dialect, attrs, "feature_list_", signature).Read());
  }
  signature.names_input = 1;
  if (dialect.keys == KeyPlace::kVectorInputs) {
    signature.first_default_input = dialect.has_lists ? 9 : 5;
  } else if (dialect.keys == KeyPlace::kInAttrs) {
    signature.first_default_input = dialect.has_lists ? 2 : 1;
    if (!dialect.has_lists) signature.names_input = -1;
  } else {
    signature.first_default_input = static_cast<int>(2 + signature.specs.size());
    if (dialect.has_lists) {
      signature.names_input = signature.first_default_input + static_cast<int>(signature.num_dense);
    }
  }
  return signature;
}

void ExampleSignature::SetShapes(const PartialShape& records, ShapeContext& context) const {
  for (int i = 0; i < std::ssize(outputs); ++i) {
    const auto [feature, part] = outputs[i];
    context.set_output(i, ShapeOfPart(specs[feature], part, is_list(feature), records));
  }
}

}  // namespace shoal
