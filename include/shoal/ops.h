#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "shoal/graph.h"

// The usual ops, with TensorFlow's meanings and node names. The node joins the graph of its
// operands, so at least one must be an Output. Apply reaches every other op.
namespace shoal::ops {

using Name = std::string_view;

// Graph::AddOp on the operands' graph.
Operation AddOp(std::string_view op, const std::vector<Input>& inputs, Attrs attrs = {},
                Name name = {});
// The same, for its first output: Apply("Relu6", {x}).
Output Apply(std::string_view op, const std::vector<Input>& inputs, Attrs attrs = {},
             Name name = {});

// Sources. An Output given to Constant is returned as it is, once its type has been checked.
Output Constant(const Graph& graph, const Input& value, DType dtype = DType::kInvalid,
                Name name = {});
// A constant of the type and in the graph of `like`.
Output ConstantLike(const Output& like, const Input& value, Name name = {});
Output Placeholder(const Graph& graph, DType dtype, PartialShape shape = PartialShape::Unknown(),
                   Name name = {});
Output Zeros(const Graph& graph, const Input& shape, DType dtype = DType::kFloat32, Name name = {});
Output Ones(const Graph& graph, const Input& shape, DType dtype = DType::kFloat32, Name name = {});
// These two do not depend on `x` if its shape is known.
Output ZerosLike(const Output& x, Name name = {});
Output OnesLike(const Output& x, Name name = {});
Output Fill(const Input& shape, const Input& value, Name name = {});
Output Range(const Input& start, const Input& limit, const Input& delta = 1, Name name = {});

// Random numbers.
struct RandomOptions {
  DType dtype = DType::kFloat32;
  std::optional<int64_t> seed;
  Name name;
};
// The attrs `seed` and `seed2` of a new random op, from the graph's seed and the op's own.
Attrs SeedAttrs(const Graph& graph, std::optional<int64_t> op_seed);
Output RandomUniform(const Graph& graph, const Input& shape, const Input& min = 0,
                     const Input& max = 1, const RandomOptions& options = {});
Output RandomNormal(const Graph& graph, const Input& shape, const Input& mean = 0,
                    const Input& stddev = 1, const RandomOptions& options = {});
Output TruncatedNormal(const Graph& graph, const Input& shape, const Input& mean = 0,
                       const Input& stddev = 1, const RandomOptions& options = {});

// Order and checks.
Output Identity(const Output& x, Name name = {});
Output StopGradient(const Output& x, Name name = {});
Operation NoOp(const Graph& graph, Name name = {});
// Runs after all of `ops`.
Operation Group(const Graph& graph, const std::vector<Operation>& ops, Name name = {});
// `x`, once `ops` have run.
Output After(const std::vector<Operation>& ops, const Output& x, Name name = {});
Operation Assert(const Output& condition, const std::vector<Input>& data, Name name = {});

// Shapes. The first three are constants if the answer is known.
Output ShapeOf(const Output& x, DType dtype = DType::kInt32, Name name = {});
Output NumElements(const Output& x, DType dtype = DType::kInt32, Name name = {});
Output RankOf(const Output& x, Name name = {});
Output Reshape(const Input& x, const Input& shape, Name name = {});
Output ExpandDims(const Input& x, const Input& axis, Name name = {});
Output Squeeze(const Input& x, std::vector<int64_t> axes = {}, Name name = {});
Output Transpose(const Input& x, const Input& permutation, Name name = {});
Output BroadcastTo(const Input& x, const Input& shape, Name name = {});
Output Tile(const Input& x, const Input& multiples, Name name = {});

// Joining and cutting.
Output Concat(std::vector<Input> values, const Input& axis, Name name = {});
Output Stack(const std::vector<Input>& values, int axis = 0, Name name = {});
// The size of that axis must be known.
std::vector<Output> Unstack(const Output& x, int axis = 0, Name name = {});
std::vector<Output> Split(const Input& x, int count, const Input& axis = 0, Name name = {});
Output Slice(const Input& x, const Input& begin, const Input& size, Name name = {});
// x[index], x[begin:end] and x[begin:], as in Python.
Output At(const Output& x, const Input& index, Name name = {});
Output Rows(const Output& x, const Input& begin, const Input& end, Name name = {});
Output RowsFrom(const Output& x, const Input& begin, Name name = {});
Output Gather(const Input& params, const Input& indices, const Input& axis = 0, Name name = {});
// Broadcasts all three.
Output Select(const Input& condition, const Input& x, const Input& y, Name name = {});

// Element by element, with broadcasting. Cast returns `x` if it has that type.
Output Cast(const Output& x, DType dtype, Name name = {});
Output Neg(const Output& x, Name name = {});
Output Abs(const Output& x, Name name = {});
Output Sign(const Output& x, Name name = {});
Output Square(const Output& x, Name name = {});
Output Sqrt(const Output& x, Name name = {});
Output Rsqrt(const Output& x, Name name = {});
Output Reciprocal(const Output& x, Name name = {});
Output Exp(const Output& x, Name name = {});
Output Log(const Output& x, Name name = {});
Output Floor(const Output& x, Name name = {});
Output Tanh(const Output& x, Name name = {});
Output Sigmoid(const Output& x, Name name = {});
Output Relu(const Output& x, Name name = {});
Output LogicalNot(const Output& x, Name name = {});
Output Add(const Input& x, const Input& y, Name name = {});
Output Sub(const Input& x, const Input& y, Name name = {});
Output Mul(const Input& x, const Input& y, Name name = {});
// RealDiv; for integers, FloorDiv.
Output Div(const Input& x, const Input& y, Name name = {});
Output FloorDiv(const Input& x, const Input& y, Name name = {});
Output FloorMod(const Input& x, const Input& y, Name name = {});
Output Pow(const Input& x, const Input& y, Name name = {});
Output Maximum(const Input& x, const Input& y, Name name = {});
Output Minimum(const Input& x, const Input& y, Name name = {});
Output Equal(const Input& x, const Input& y, Name name = {});
Output NotEqual(const Input& x, const Input& y, Name name = {});
Output Less(const Input& x, const Input& y, Name name = {});
Output LessEqual(const Input& x, const Input& y, Name name = {});
Output Greater(const Input& x, const Input& y, Name name = {});
Output GreaterEqual(const Input& x, const Input& y, Name name = {});
Output LogicalAnd(const Input& x, const Input& y, Name name = {});
Output LogicalOr(const Input& x, const Input& y, Name name = {});
Output AddN(const std::vector<Output>& terms, Name name = {});

// Reductions, over every axis or over `axes`.
Output AllAxes(const Output& x);
Output Sum(const Output& x);
Output Sum(const Output& x, const Input& axes, bool keep_dims = false, Name name = {});
Output Mean(const Output& x);
Output Mean(const Output& x, const Input& axes, bool keep_dims = false, Name name = {});
Output Prod(const Output& x);
Output Prod(const Output& x, const Input& axes, bool keep_dims = false, Name name = {});
Output Max(const Output& x);
Output Max(const Output& x, const Input& axes, bool keep_dims = false, Name name = {});
Output Min(const Output& x);
Output Min(const Output& x, const Input& axes, bool keep_dims = false, Name name = {});
Output ArgMax(const Output& x, const Input& axis, Name name = {});
Output UnsortedSegmentSum(const Input& data, const Input& segment_ids, const Input& num_segments,
                          Name name = {});

// Networks.
Output MatMul(const Input& a, const Input& b, bool transpose_a = false, bool transpose_b = false,
              Name name = {});
Output BiasAdd(const Input& x, const Input& bias, Name name = {});
Output Softmax(const Output& logits, Name name = {});
// One loss for each row of `logits`; `labels` holds class numbers.
Output SparseSoftmaxCrossEntropy(const Input& logits, const Input& labels, Name name = {});

}  // namespace shoal::ops

namespace shoal {

template <typename X, typename Y>
concept Operands = Symbolic<X> || Symbolic<Y>;

// `==` compares handles, as in Python; ops::Equal compares elements.
#define SHOAL_DEFINE_OPERATOR(symbol, Function, name)                      \
  template <typename X, typename Y>                                        \
  requires Operands<X, Y> Output operator symbol(const X& x, const Y& y) { \
    return ops::Function(x, y, name);                                      \
  }
SHOAL_DEFINE_OPERATOR(+, Add, "add")
SHOAL_DEFINE_OPERATOR(-, Sub, "sub")
SHOAL_DEFINE_OPERATOR(*, Mul, "mul")
SHOAL_DEFINE_OPERATOR(/, Div, "truediv")
SHOAL_DEFINE_OPERATOR(%, FloorMod, "mod")
SHOAL_DEFINE_OPERATOR(<, Less, "Less")
SHOAL_DEFINE_OPERATOR(<=, LessEqual, "LessEqual")
SHOAL_DEFINE_OPERATOR(>, Greater, "Greater")
SHOAL_DEFINE_OPERATOR(>=, GreaterEqual, "GreaterEqual")
SHOAL_DEFINE_OPERATOR(&, LogicalAnd, "and")
SHOAL_DEFINE_OPERATOR(|, LogicalOr, "or")
#undef SHOAL_DEFINE_OPERATOR

inline Output operator-(const Output& x) { return ops::Neg(x); }
inline Output operator~(const Output& x) { return ops::LogicalNot(x); }

}  // namespace shoal
