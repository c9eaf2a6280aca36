// Ops that cross sparse and dense features.

#include <numeric>
#include <vector>

#include "kernel/array_shapes.h"
#include "kernel/op_registry.h"
#include "ops/strings/each_string.h"
#include "ops/strings/families.h"
#include "ops/strings/sparse_rows.h"
#include "ops/support/crosses.h"
#include "ops/support/decimal_text.h"

namespace shoal {
namespace {

constexpr TypeSet kCrossedTypes = {DType::kInt64, DType::kString};

// Where a node's features are among its inputs. The sparse ones are crossed first.
struct CrossInputs {
  explicit CrossInputs(const Attrs& attrs)
      : sparse(static_cast<int>(attrs["N"].AsInt())),
        count(sparse + static_cast<int>(attrs["dense_types"].list_size())) {}

  bool is_sparse(int feature) const { return feature < sparse; }
  static int indices(int feature) { return feature; }
  int values(int feature) const { return (is_sparse(feature) ? 1 : 2) * sparse + feature; }
  int shape(int feature) const { return 2 * sparse + feature; }
  // The inputs that follow the features.
  int extra(int index) const { return 2 * sparse + count + index; }

  int sparse;
  int count;
};

// How many rows the feature has, if that is known.
Result<int64_t> CheckCrossedFeature(ShapeContext& context, const CrossInputs& inputs, int i) {
  if (!inputs.is_sparse(i)) {
    SHOAL_ASSIGN_OR_RETURN(const auto dense,
                           InputOfRank(context, inputs.values(i), 2, "a feature"));
    return dense.dim(0);
  }
  const PartialShape indices = context.input(CrossInputs::indices(i));
  const PartialShape values = context.input(inputs.values(i));
  if (!indices.CouldBe({kUnknownDim, 2}) || !values.CouldBe({indices.dim(0)}) ||
      !context.input(inputs.shape(i)).CouldBe({2})) {
    return InvalidArgument("sparse feature ", i, " must be a matrix, but has indices ", indices,
                           ", values ", values, " and a shape ", context.input(inputs.shape(i)));
  }
  const Tensor* shape = context.value(inputs.shape(i));
  if (shape == nullptr) return kUnknownDim;
  const int64_t rows = shape->data<int64_t>()[0];
  if (rows < 0) return InvalidArgument("sparse feature ", i, " has ", rows, " rows");
  return rows;
}

Status CrossShape(ShapeContext& context) {
  const CrossInputs inputs(context.attrs());
  if (context.attrs()["sparse_types"].list_size() != inputs.sparse) {
    return InvalidArgument("each sparse feature needs indices, values and a shape");
  }
  int64_t batch = kUnknownDim;
  for (int i = 0; i < inputs.count; ++i) {
    SHOAL_ASSIGN_OR_RETURN(const int64_t rows, CheckCrossedFeature(context, inputs, i));
    if (MergeSize(batch, rows)) continue;
    return InvalidArgument("the features differ in batch size: ", batch, " and ", rows);
  }
  return SparseRowsShape(context);
}

int64_t CrossedRows(const KernelContext& context, const CrossInputs& inputs) {
  if (inputs.count == 0) return 0;
  return inputs.sparse > 0 ? context.input(inputs.shape(0)).data<int64_t>()[0]
                           : context.input(inputs.values(0)).dim(0);
}

// Fills in the starts of a feature that has its values, and puts those in the order of their rows.
template <typename T>
void GroupByRow(const Tensor& indices, int64_t rows, CrossedFeature<T>& feature) {
  CountedVector<int64_t> row_of(feature.values.size());
  for (size_t i = 0; i < row_of.size(); ++i) {
    const int64_t row = row_of[i] = indices.data<int64_t>()[2 * i];
    if (row < 0 || row >= rows) {
      throw Error(InvalidArgument("a sparse feature of ", rows, " rows has a value in row ", row));
    }
    ++feature.starts[row + 1];
  }
  std::partial_sum(feature.starts.begin(), feature.starts.end(), feature.starts.begin());
  if (std::ranges::is_sorted(row_of)) return;
  CountedVector<int64_t> next = feature.starts;
  CountedVector<T> grouped(row_of.size());
  for (size_t i = 0; i < row_of.size(); ++i) grouped[next[row_of[i]]++] = feature.values[i];
  feature.values = std::move(grouped);
}

// read(values, is_sparse, out) gives a T for each of a feature's values. cross(result, first,
// for_each) writes, from position `first` on, the crosses that for_each(visit) shows it.
template <typename T, typename Read, typename Cross>
Status CrossFeatures(KernelContext& context, const Read& read, const Cross& cross) {
  constexpr int64_t kValuesPerGrain = 8192;
  const CrossInputs inputs(context.attrs());
  const int64_t rows = CrossedRows(context, inputs);
  // As a tensor, so that any number of rows that cannot be held is refused.
  Tensor counts = Tensor::Zeros(DType::kInt64, {AddSizes(rows, 1)});
  const std::span<int64_t> starts = counts.mutable_values<int64_t>();
  std::vector<CrossedFeature<T>> features(inputs.count);
  for (int i = 0; i < inputs.count; ++i) {
    const Tensor& values = context.input(inputs.values(i));
    CrossedFeature<T>& feature = features[i];
    feature.starts.resize(rows + 1);
    feature.values.resize(values.size());
    read(values, inputs.is_sparse(i), feature.values.data());
    if (inputs.is_sparse(i)) {
      GroupByRow(context.input(CrossInputs::indices(i)), rows, feature);
    } else {
      for (int64_t row = 1; row <= rows; ++row) feature.starts[row] = row * values.dim(1);
    }
  }
  double total = 0;
  for (int64_t row = 0; row < rows; ++row) {
    double count = 1;
    for (const auto& feature : features) {
      count = std::min(count * static_cast<double>(feature.count(row)), 0x1p50);
    }
    total += count;
    if (total >= 0x1p50) return ResourceExhausted("the features have too many crosses to hold");
    starts[row + 1] = static_cast<int64_t>(count);
  }
  const SparseRows result(context, starts);
  const int64_t values_per_row = 1 + starts.back() / std::max<int64_t>(rows, 1) * inputs.count;
  ParallelFor(rows, 1 + kValuesPerGrain / values_per_row, [&](int64_t begin, int64_t end) {
    result.WriteIndices(begin, end);
    cross(result.values(), starts[begin],
          [&](const auto& visit) { ForEachCross<T>(features, begin, end, visit); });
  });
  return OkStatus();
}

Status CrossAsText(KernelContext& context, std::string_view separator) {
  std::vector<Tensor> numerals;
  const auto read = [&](const Tensor& values, bool /*is_sparse*/, std::string_view* out) {
    const Tensor* texts = &values;
    if (values.dtype() == DType::kInt64) {
      StringWriter writer(numerals.emplace_back(DType::kString, values.shape()));
      for (int64_t i = 0; i < values.size(); ++i) {
        writer.Set(i, DecimalText(values.data<int64_t>()[i]).view());
      }
      texts = &numerals.back();
    }
    std::ranges::transform(texts->strings(), out, &TensorString::view);
  };
  const auto cross = [&](Tensor& result, int64_t next, const auto& for_each) {
    StringWriter out(result);
    for_each([&](std::span<const std::string_view> parts) {
      WriteJoined(out, next++, std::ssize(parts), separator, [&](int64_t i) { return parts[i]; });
    });
  };
  return CrossFeatures<std::string_view>(context, read, cross);
}

// hash(bytes) is for strings, hash_number(value, is_sparse) for integers, and combine(parts) for a
// cross.
template <typename Hash, typename HashNumber, typename Combine>
Status CrossAsHashes(KernelContext& context, int64_t buckets, const Hash& hash,
                     const HashNumber& hash_number, const Combine& combine) {
  const auto read = [&](const Tensor& values, bool is_sparse, uint64_t* out) {
    if (values.dtype() == DType::kInt64) {
      for (const int64_t value : values.values<int64_t>()) *out++ = hash_number(value, is_sparse);
      return;
    }
    ParallelFor(values.size(), GrainOfStrings(values), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) out[i] = hash(values.data<TensorString>()[i].view());
    });
  };
  const HashBuckets bucket_of(buckets);
  const auto cross = [&](Tensor& result, int64_t first, const auto& for_each) {
    int64_t* out = result.mutable_data<int64_t>() + first;
    for_each([&](std::span<const uint64_t> parts) { *out++ = bucket_of(combine(parts)); });
  };
  return CrossFeatures<uint64_t>(context, read, cross);
}

Status CrossWithKey(KernelContext& context) {
  const Attrs& attrs = context.attrs();
  if (OutputType(context, 1) == DType::kString) return CrossAsText(context, "_X_");
  const auto key = static_cast<uint64_t>(attrs["hash_key"].AsInt());
  return CrossAsHashes(
      context, attrs["num_buckets"].AsInt(),
      [](std::string_view text) { return Fingerprint64(text); },
      [](int64_t value, bool /*is_sparse*/) { return static_cast<uint64_t>(value); },
      [&](std::span<const uint64_t> parts) { return HashOfCross(key, parts); });
}

Status CrossWithSeparator(KernelContext& context) {
  const Tensor& separator = context.input(context.num_inputs() - 1);
  return CrossAsText(context, separator.scalar<std::string_view>());
}

Status CrossWithSalt(KernelContext& context) {
  const CrossInputs inputs(context.attrs());
  const bool is_strong = context.input(inputs.extra(1)).scalar<bool>();
  const std::span<const int64_t> salt = context.input(inputs.extra(2)).values<int64_t>();
  if (salt.size() != 2) return InvalidArgument("salt must have 2 elements, not ", salt.size());
  const SipKey key = {static_cast<uint64_t>(salt[0]), static_cast<uint64_t>(salt[1])};
  const auto hash = [&](std::string_view bytes) {
    return is_strong ? SipHash64(key, bytes) : Fingerprint64(bytes);
  };
  // TensorFlow hashes only the low half of an integer, and takes a dense one as it is unless the
  // hash is strong.
  const auto hash_number = [&](int64_t value, bool is_sparse) {
    return is_sparse || is_strong ? hash({reinterpret_cast<const char*>(&value), sizeof(int32_t)})
                                  : static_cast<uint64_t>(value);
  };
  return CrossAsHashes(
      context, context.input(inputs.extra(0)).scalar<int64_t>(), hash, hash_number,
      [](std::span<const uint64_t> parts) { return HashOfCross(parts[0], parts.subspan(1)); });
}

// The most values that a row of a sparse matrix can have.
int64_t LongestSparseRow(const Tensor& indices) {
  constexpr int64_t kMaxScanned = 16 << 10;
  const std::span<const int64_t> pairs = indices.values<int64_t>();
  if (indices.size() > kMaxScanned) return indices.size();
  int64_t longest = 1;
  for (int64_t i = 2, run = 1; i < indices.size(); i += 2) {
    if (pairs[i] < pairs[i - 2]) return indices.size();
    run = pairs[i] == pairs[i - 2] ? run + 1 : 1;
    longest = std::max(longest, run);
  }
  return longest;
}

int64_t CrossCost(const KernelContext& context) {
  const CrossInputs inputs(context.attrs());
  if (context.num_inputs() < inputs.extra(0)) return 0;
  int64_t rows = 0;
  int64_t each = inputs.count;
  for (int i = 0; i < inputs.count; ++i) {
    if (inputs.is_sparse(i)) {
      const Tensor& shape = context.input(inputs.shape(i));
      if (shape.dtype() == DType::kInt64 && shape.size() > 0) rows = shape.data<int64_t>()[0];
      each = CostOfStrings(each, LongestSparseRow(context.input(CrossInputs::indices(i))));
    } else if (const Tensor& dense = context.input(inputs.values(i)); dense.rank() == 2) {
      rows = dense.dim(0);
      each = CostOfStrings(each, std::max<int64_t>(dense.dim(1), 1));
    }
  }
  return CostOfStrings(std::max<int64_t>(rows, 1), each);
}

OpBuilder Crossing(OpBuilder op, ArgType values) {
  return op.In("indices", Repeated("N", DType::kInt64))
      .In("values", TypeList("sparse_types"))
      .In("shapes", Repeated("N", DType::kInt64))
      .In("dense_inputs", TypeList("dense_types"))
      .Out("output_indices", DType::kInt64)
      .Out("output_values", values)
      .Out("output_shape", DType::kInt64)
      .CountAttr("N", 0)
      .TypeListAttr("sparse_types", 0, kCrossedTypes)
      .TypeListAttr("dense_types", 0, kCrossedTypes)
      .Shape(CrossShape)
      .Cost(CrossCost);
}

}  // namespace

void DefineCrossOps(OpRegistry& ops) {
  Crossing(ops.Define("SparseCross", "Each row's combinations of values, joined or hashed."),
           "out_type")
      .Attr("hashed_output", AttrKind::kBool)
      .CountAttr("num_buckets", 0)
      .Attr("hash_key", AttrKind::kInt)
      .TypeAttr("out_type", kCrossedTypes)
      .TypeAttr("internal_type", kCrossedTypes)
      .Cpu(CrossWithKey);
  Crossing(ops.Define("SparseCrossV2", "Each row's combinations of values, joined by `sep`."),
           DType::kString)
      .In("sep", DType::kString)
      .Cpu(CrossWithSeparator);
  Crossing(
      ops.Define("SparseCrossHashed", "Each row's combinations of values, hashed with a salt."),
      DType::kInt64)
      .In("num_buckets", DType::kInt64)
      .In("strong_hash", DType::kBool)
      .In("salt", DType::kInt64)
      .Cpu(CrossWithSalt);
}

}  // namespace shoal
