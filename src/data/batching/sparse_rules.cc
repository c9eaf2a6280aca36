// Rules for the ops that give or take a sparse tensor in each row.

#include <algorithm>
#include <numeric>

#include "data/batching/rules.h"
#include "tensor/variant.h"

namespace shoal::data {
namespace {

struct SparseColumns {
  Column indices;
  Column values;
  Column dense_shapes;
};

// The rows of a sparse matrix in which each row is filled from its start.
SparseColumns ListsOf(const Tensor& indices, Tensor values, int64_t rows) {
  const int64_t count = values.size();
  const int64_t* pairs = indices.data<int64_t>();
  Tensor positions(DType::kInt64, {count, 1});
  Tensor lengths = Tensor::Zeros(DType::kInt64, {rows, 1});
  int64_t* position = positions.mutable_data<int64_t>();
  int64_t* length = lengths.mutable_data<int64_t>();
  for (int64_t i = 0; i < count; ++i) length[pairs[2 * i]] = (position[i] = pairs[2 * i + 1]) + 1;
  auto splits = std::make_shared<std::vector<int64_t>>(rows + 1);
  std::partial_sum(length, length + rows, splits->begin() + 1);
  return {Column::Ragged(std::move(positions), splits), Column::Ragged(std::move(values), splits),
          Column::Stacked(std::move(lengths))};
}

// Both parsers give the indices of each list feature, then their values, their shapes, and the
// dense features.
Columns ExamplesApart(const NodeOnRows& node, std::vector<Tensor> parsed) {
  // Such a feature would be padded to the longest in the batch.
  Require(
      std::ranges::all_of(node.attrs()["dense_shapes"].AsShapes(), &PartialShape::IsFullyKnown));
  const size_t num_lists = node.attrs()["sparse_types"].list_size();
  Require(parsed.size() == 3 * num_lists + node.attrs()["dense_shapes"].list_size());
  Columns outputs = AllStacked(std::move(parsed));
  for (size_t i = 0; i < num_lists; ++i) {
    auto [indices, values, shapes] =
        ListsOf(outputs[i].tensor(), outputs[num_lists + i].tensor(), node.rows());
    outputs[i] = std::move(indices);
    outputs[num_lists + i] = std::move(values);
    outputs[2 * num_lists + i] = std::move(shapes);
  }
  return outputs;
}

Tensor OneRecordEach(const NodeOnRows& node) {
  Tensor records = node.Stacked(0);
  Require(records.rank() == 1);
  return records;
}

Columns OnParseExampleV2(const NodeOnRows& node) {
  std::vector<Tensor> inputs = node.InputsWith(0, OneRecordEach(node));
  // The names are only for messages.
  inputs[1] = Tensor(DType::kString, {0});
  return ExamplesApart(node, node.RunKernel(std::move(inputs)));
}

Columns OnParseSingleExample(const NodeOnRows& node) {
  const Attrs& attrs = node.attrs();
  const auto keys = [&](const char* attr) {
    return Tensor::Vector<std::string>(attrs[attr].AsStrings());
  };
  std::vector<Tensor> inputs = node.InputsWith(0, OneRecordEach(node));
  const Tensor none(DType::kString, {0});
  inputs.insert(inputs.begin() + 1, {none, keys("sparse_keys"), keys("dense_keys"), none});
  Attrs batch_attrs = {{"ragged_value_types", std::vector<DType>()},
                       {"ragged_split_types", std::vector<DType>()}};
  for (const char* attr : {"Tdense", "num_sparse", "sparse_types", "dense_shapes"}) {
    batch_attrs.Set(attr, attrs[attr]);
  }
  return ExamplesApart(node, node.RunOp("ParseExampleV2", batch_attrs, std::move(inputs)));
}

// Each row is a vector of strings, which are all split together.
Columns OnStringSplit(const NodeOnRows& node) {
  const int64_t rows = node.rows();
  const bool is_ragged = node.input(0).form() == Column::Form::kRagged;
  const Tensor texts = is_ragged ? node.input(0).tensor() : node.Stacked(0);
  Require(texts.rank() == (is_ragged ? 1 : 2));
  std::vector<Tensor> pieces = node.RunKernel(node.InputsWith(0, texts.Reshaped({texts.size()})));
  Tensor& indices = pieces[0];
  Require(indices.IsExclusive());
  Tensor shapes(DType::kInt64, {rows, 2});
  auto splits = std::make_shared<std::vector<int64_t>>(rows + 1);
  int64_t* pairs = indices.mutable_data<int64_t>();
  for (int64_t row = 0, first = 0, i = 0; row < rows; ++row) {
    const int64_t end = is_ragged ? (*node.input(0).splits())[row + 1] : first + texts.dim(1);
    int64_t widest = 0;
    for (; i < indices.dim(0) && pairs[2 * i] < end; ++i) {
      pairs[2 * i] -= first;
      widest = std::max(widest, pairs[2 * i + 1] + 1);
    }
    (*splits)[row + 1] = i;
    shapes.mutable_data<int64_t>()[2 * row] = end - first;
    first = end;
    shapes.mutable_data<int64_t>()[2 * row + 1] = widest;
  }
  return {Column::Ragged(std::move(indices), splits), Column::Ragged(std::move(pieces[1]), splits),
          Column::Stacked(std::move(shapes))};
}

// The kernel checks the ranks, which are those of the first row unless a column is loose.
void CheckFirstRow(const NodeOnRows& node, std::span<const Column> parts) {
  for (const Column& part : parts) Require(part.form() != Column::Form::kLoose);
  node.RunOnRow(0);
}

Columns OnSerializeSparse(const NodeOnRows& node) {
  Require(node.attrs()["out_type"].AsType() == kVariantType);
  const Column whole = Column::Sparse(node.input(0), node.input(1), node.input(2));
  CheckFirstRow(node, whole.parts());
  return {whole};
}

Columns OnDeserializeSparse(const NodeOnRows& node) {
  Require(node.input(0).form() == Column::Form::kSparse);
  CheckFirstRow(node, node.input(0).parts());
  return node.input(0).parts();
}

constexpr NamedRule kSparseRules[] = {
    {"DeserializeSparse", OnDeserializeSparse},
    {"ParseExampleV2", OnParseExampleV2},
    {"ParseSingleExample", OnParseSingleExample},
    {"SerializeSparse", OnSerializeSparse},
    {"StringSplit", OnStringSplit},
    {"StringSplitV2", OnStringSplit},
};

}  // namespace

std::span<const NamedRule> SparseRules() { return kSparseRules; }

}  // namespace shoal::data
