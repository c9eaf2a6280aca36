#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <memory>

#include "base/guarded.h"
#include "kernel/op_registry.h"
#include "ops/parsing/example_signature.h"
#include "ops/parsing/families.h"

namespace shoal {
namespace {

using KeysIn = ExampleDialect::Keys;

constexpr int kFirstKeyInput = 2;

Result<PartialShape> ShapeOfExamples(ExampleDialect dialect, const PartialShape& given) {
  if (dialect.rank < 0 && given.rank() <= 1) return given;
  if (dialect.rank >= 0 && given.CouldBe(PartialShape::OfRank(dialect.rank))) {
    return given.has_rank() ? given : PartialShape::OfRank(dialect.rank);
  }
  const std::string_view wanted[] = {"a scalar or a vector", "a scalar", "a vector"};
  return InvalidArgument("serialized must be ", wanted[dialect.rank + 1], ", but its shape is ",
                         given);
}

template <ExampleDialect kDialect>
Status ExampleShapes(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const auto signature, ExampleSignature::Of(kDialect, context.attrs()));
  SHOAL_ASSIGN_OR_RETURN(const PartialShape records, ShapeOfExamples(kDialect, context.input(0)));
  signature.SetShapes(records, context);
  return OkStatus();
}

class ExampleKernel final : public Kernel {
 public:
  ExampleKernel(ExampleDialect dialect, const KernelNode& node)
      : dialect_(dialect), signature_(ExampleSignature::Of(dialect, node.attrs).ValueOrThrow()) {
    if (dialect.keys == KeysIn::kInAttrs) {
      *last_keys_.Lock() = std::make_shared<Keys>(signature_.keys, signature_.num_features);
    }
  }

  Status Compute(KernelContext& context) override {
    SHOAL_ASSIGN_OR_RETURN(const ExampleBatch batch, BatchOf(context));
    SHOAL_ASSIGN_OR_RETURN(const std::shared_ptr<const Keys> keys, KeysOf(context));
    const std::span<const FeatureSpec> specs = signature_.specs;
    const size_t count = signature_.num_features;
    absl::InlinedVector<const Tensor*, 64> defaults(count);
    SHOAL_RETURN_IF_ERROR(FindDefaults(context, *keys, defaults));
    std::vector<ParsedFeature> results(specs.size());
    ParseFeatures(batch, keys->features, specs.first(count), defaults, results);
    if (dialect_.has_lists) {
      SHOAL_ASSIGN_OR_RETURN(const std::vector<bool> may_be_missing, OptionalLists(context, *keys));
      ParseFeatureLists(batch, keys->lists, specs.subspan(count), may_be_missing,
                        std::span(results).subspan(count));
    }
    for (int i = 0; i < context.num_outputs(); ++i) {
      const auto [feature, part] = signature_.outputs[i];
      context.SetOutput(i, std::move(results[feature].*part));
    }
    return OkStatus();
  }

 private:
  struct Keys {
    Keys(std::vector<std::string> keys, size_t num_features)
        : all(std::move(keys)),
          features(std::span(all).first(num_features)),
          lists(std::span(all).subspan(num_features)) {}

    const std::vector<std::string> all;
    const WantedKeys features;
    const WantedKeys lists;
  };

  Result<ExampleBatch> BatchOf(const KernelContext& context) const {
    ExampleBatch batch{context.input(0)};
    SHOAL_RETURN_IF_ERROR(ShapeOfExamples(dialect_, batch.records.shape()).status());
    if (signature_.names_input >= 0) batch.names = context.input(signature_.names_input).strings();
    if (!batch.names.empty() && std::ssize(batch.names) != batch.records.size()) {
      return InvalidArgument("there are ", batch.names.size(), " names for ", batch.records.size(),
                             " records");
    }
    if (batch.names.size() == 1 && batch.names[0].empty()) batch.names = {};
    return batch;
  }

  // Keys that are inputs are nearly always constants, so their table is kept for the next run.
  Result<std::shared_ptr<const Keys>> KeysOf(const KernelContext& context) {
    std::shared_ptr<const Keys> last = *last_keys_.Lock();
    if (dialect_.keys == KeysIn::kInAttrs) return last;
    const bool are_vectors = dialect_.keys == KeysIn::kVectorInputs;
    absl::InlinedVector<std::string_view, 64> given;
    for (size_t i = 0; i < (are_vectors ? signature_.key_counts.size() : signature_.specs.size());
         ++i) {
      const Tensor& input = context.input(static_cast<int>(kFirstKeyInput + i));
      const size_t count = are_vectors ? signature_.key_counts[i] : 1;
      if (input.size() != static_cast<int64_t>(count)) {
        return InvalidArgument("input ", kFirstKeyInput + i, " must hold ", count,
                               " keys, but its shape is ", input.shape());
      }
      for (const TensorString& key : input.strings()) given.push_back(key);
    }
    if (last != nullptr && std::ranges::equal(given, last->all)) return last;
    last = std::make_shared<Keys>(std::vector<std::string>(given.begin(), given.end()),
                                  signature_.num_features);
    return *last_keys_.Lock() = last;
  }

  Status FindDefaults(const KernelContext& context, const Keys& keys,
                      std::span<const Tensor*> defaults) const {
    for (size_t i = 0; i < signature_.num_dense; ++i) {
      const size_t feature = signature_.first_dense + i;
      const FeatureSpec& spec = signature_.specs[feature];
      const Tensor& given = context.input(signature_.first_default_input + static_cast<int>(i));
      const bool is_fixed = spec.form == FeatureSpec::Form::kFixed;
      if (is_fixed ? given.size() != 0 && given.shape() != spec.shape : given.size() != 1) {
        return InvalidArgument("the default of the feature '", keys.all[feature],
                               "' has the shape ", given.shape(), ", but must have ",
                               is_fixed ? ToString(spec.shape) : "one element, to pad with");
      }
      defaults[feature] = &given;
    }
    return OkStatus();
  }

  // For each feature list, whether a record may lack it.
  Result<std::vector<bool>> OptionalLists(const KernelContext& context, const Keys& keys) const {
    std::vector<bool> flags(keys.lists.size());
    if (dialect_.keys == KeysIn::kVectorInputs) {
      const Tensor& given = context.input(signature_.first_default_input - 1);
      const size_t num_sparse = signature_.key_counts[3];
      const size_t num_dense = signature_.key_counts[4];
      if (given.size() != static_cast<int64_t>(num_dense)) {
        return InvalidArgument("feature_list_dense_missing_assumed_empty must have ", num_dense,
                               " elements, not ", given.size());
      }
      std::copy_n(given.data<uint8_t>(), num_dense, flags.begin() + num_sparse);
      return flags;
    }
    const auto mark = [&](const auto& names) {
      for (size_t i = 0; i < flags.size(); ++i) {
        const std::string_view key = keys.lists.key(i);
        flags[i] = std::find(names.begin(), names.end(), key) != names.end();
      }
    };
    if (dialect_.keys == KeysIn::kInAttrs) {
      mark(context.attrs()["feature_list_dense_missing_assumed_empty"].AsStrings());
    } else {
      mark(context.input(1).strings());
    }
    return flags;
  }

  const ExampleDialect dialect_;
  const ExampleSignature signature_;
  Guarded<std::shared_ptr<const Keys>> last_keys_;
};

template <ExampleDialect kDialect>
OpBuilder DefineExampleOp(OpRegistry& ops, std::string name, std::string_view doc) {
  return ops.Define(std::move(name), doc)
      .In("serialized", DType::kString)
      .Shape(ExampleShapes<kDialect>)
      .KernelChecksShapes()
      .Cost([](const KernelContext& context) { return 2 * context.input(0).size(); })
      .CpuFactory([](const KernelNode& node) -> Result<std::unique_ptr<Kernel>> {
        return std::make_unique<ExampleKernel>(kDialect, node);
      });
}

OpBuilder WithFeatures(OpBuilder op, const char* num_sparse) {
  return op.In("dense_defaults", TypeList("Tdense"))
      .Out("sparse_indices", Repeated(num_sparse, DType::kInt64))
      .Out("sparse_values", TypeList("sparse_types"))
      .Out("sparse_shapes", Repeated(num_sparse, DType::kInt64))
      .Out("dense_values", TypeList("Tdense"))
      .CountAttr(num_sparse, 0)
      .TypeListAttr("sparse_types", 0, kExampleTypes)
      .TypeListAttr("Tdense", 0, kExampleTypes)
      .Attr("dense_shapes", AttrKind::kShapes);
}

OpBuilder WithContext(OpBuilder op) {
  return op.In("context_dense_defaults", TypeList("Tcontext_dense"))
      .Out("context_sparse_indices", Repeated("Ncontext_sparse", DType::kInt64))
      .Out("context_sparse_values", TypeList("context_sparse_types"))
      .Out("context_sparse_shapes", Repeated("Ncontext_sparse", DType::kInt64))
      .Out("context_dense_values", TypeList("Tcontext_dense"))
      .Attr("Ncontext_sparse", 0)
      .Attr("context_sparse_types", std::vector<DType>())
      .Attr("Tcontext_dense", std::vector<DType>())
      .Attr("context_dense_shapes", std::vector<PartialShape>());
}

OpBuilder WithFeatureLists(OpBuilder op) {
  return op.Out("feature_list_sparse_indices", Repeated("Nfeature_list_sparse", DType::kInt64))
      .Out("feature_list_sparse_values", TypeList("feature_list_sparse_types"))
      .Out("feature_list_sparse_shapes", Repeated("Nfeature_list_sparse", DType::kInt64))
      .Out("feature_list_dense_values", TypeList("feature_list_dense_types"))
      .Attr("Nfeature_list_sparse", 0)
      .Attr("Nfeature_list_dense", 0)
      .Attr("feature_list_sparse_types", std::vector<DType>())
      .Attr("feature_list_dense_types", std::vector<DType>())
      .Attr("feature_list_dense_shapes", std::vector<PartialShape>());
}

void DefineSequenceExampleOps(OpRegistry& ops) {
  WithFeatureLists(
      WithContext(
          DefineExampleOp<ExampleDialect{0, KeysIn::kScalarInputs, true}>(
              ops, "ParseSingleSequenceExample", "Turns one SequenceExample into tensors.")
              .In("feature_list_dense_missing_assumed_empty", DType::kString)
              .In("context_sparse_keys", Repeated("Ncontext_sparse", DType::kString))
              .In("context_dense_keys", Repeated("Ncontext_dense", DType::kString))
              .In("feature_list_sparse_keys", Repeated("Nfeature_list_sparse", DType::kString))
              .In("feature_list_dense_keys", Repeated("Nfeature_list_dense", DType::kString))))
      .In("debug_name", DType::kString)
      .Attr("Ncontext_dense", 0);
  WithFeatureLists(WithContext(DefineExampleOp<ExampleDialect{1, KeysIn::kInAttrs, true}>(
                                   ops, "ParseSequenceExample",
                                   "Turns a batch of SequenceExamples into tensors.")
                                   .In("debug_name", DType::kString)))
      .Out("feature_list_dense_lengths", Repeated("Nfeature_list_dense", DType::kInt64))
      .Attr("Ncontext_dense", 0)
      .Attr("feature_list_dense_missing_assumed_empty", AttrKind::kStrings)
      .Attr("context_sparse_keys", AttrKind::kStrings)
      .Attr("context_dense_keys", AttrKind::kStrings)
      .Attr("feature_list_sparse_keys", AttrKind::kStrings)
      .Attr("feature_list_dense_keys", AttrKind::kStrings);
  WithFeatureLists(WithContext(DefineExampleOp<ExampleDialect{-1, KeysIn::kVectorInputs, true}>(
                                   ops, "ParseSequenceExampleV2",
                                   "Turns one or more SequenceExamples into tensors.")
                                   .In("debug_name", DType::kString)
                                   .In("context_sparse_keys", DType::kString)
                                   .In("context_dense_keys", DType::kString)
                                   .In("context_ragged_keys", DType::kString)
                                   .In("feature_list_sparse_keys", DType::kString)
                                   .In("feature_list_dense_keys", DType::kString)
                                   .In("feature_list_ragged_keys", DType::kString)
                                   .In("feature_list_dense_missing_assumed_empty", DType::kBool))
                       .Out("context_ragged_values", TypeList("context_ragged_value_types"))
                       .Out("context_ragged_row_splits", TypeList("context_ragged_split_types")))
      .Out("feature_list_dense_lengths", Repeated("Nfeature_list_dense", DType::kInt64))
      .Out("feature_list_ragged_values", TypeList("feature_list_ragged_value_types"))
      .Out("feature_list_ragged_outer_splits", TypeList("feature_list_ragged_split_types"))
      .Out("feature_list_ragged_inner_splits", TypeList("feature_list_ragged_split_types"))
      .Attr("context_ragged_value_types", std::vector<DType>())
      .Attr("context_ragged_split_types", std::vector<DType>())
      .Attr("feature_list_ragged_value_types", std::vector<DType>())
      .Attr("feature_list_ragged_split_types", std::vector<DType>());
}

}  // namespace

void DefineExampleOps(OpRegistry& ops) {
  WithFeatures(DefineExampleOp<ExampleDialect{1, KeysIn::kScalarInputs, false}>(
                   ops, "ParseExample", "Turns a batch of Examples into tensors.")
                   .In("names", DType::kString)
                   .In("sparse_keys", Repeated("Nsparse", DType::kString))
                   .In("dense_keys", Repeated("Ndense", DType::kString)),
               "Nsparse")
      .CountAttr("Ndense", 0);
  WithFeatures(DefineExampleOp<ExampleDialect{0, KeysIn::kInAttrs, false}>(
                   ops, "ParseSingleExample", "Turns one Example into tensors."),
               "num_sparse")
      .Attr("sparse_keys", AttrKind::kStrings)
      .Attr("dense_keys", AttrKind::kStrings);
  WithFeatures(DefineExampleOp<ExampleDialect{-1, KeysIn::kVectorInputs, false}>(
                   ops, "ParseExampleV2", "Turns one or more Examples into tensors.")
                   .In("names", DType::kString)
                   .In("sparse_keys", DType::kString)
                   .In("dense_keys", DType::kString)
                   .In("ragged_keys", DType::kString),
               "num_sparse")
      .Out("ragged_values", TypeList("ragged_value_types"))
      .Out("ragged_row_splits", TypeList("ragged_split_types"))
      .TypeListAttr("ragged_value_types", 0, kExampleTypes)
      .TypeListAttr("ragged_split_types", 0, kIndexTypes);
  DefineSequenceExampleOps(ops);
}

}  // namespace shoal
