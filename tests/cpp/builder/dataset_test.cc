#include <gtest/gtest.h>

#include "shoal/shoal.h"
#include "support/status_checks.h"

namespace shoal::pipeline {
namespace {

using Numbers = std::vector<int64_t>;
using Rows = std::vector<Numbers>;

Numbers NumbersOf(const Tensor& tensor) {
  return {tensor.values<int64_t>().begin(), tensor.values<int64_t>().end()};
}

class Pipelines : public ::testing::Test {
 protected:
  Rows Drain(const Output& next) {
    Rows rows;
    const Status end = Thrown([&] {
      while (rows.size() < 100) rows.push_back(NumbersOf(session_.Eval(next)));
    });
    EXPECT_TRUE(FailsWith(end, Code::kOutOfRange));
    return rows;
  }
  Rows Read(const Dataset& dataset) { return Drain(Iterator::OneShot(dataset).GetNext()[0]); }

  const Graph graph_;
  Session session_{graph_};
};

TEST_F(Pipelines, TransformElements) {
  const Dataset batches = Dataset::Range(graph_, 0, 9)
                              .Filter([](const Element& n) { return n[0] % 3 > 0; })
                              .Map([](const Element& n) { return Element{n[0] * 10}; },
                                   {.num_parallel_calls = kAutotune})
                              .Batch(4, /*drop_remainder=*/true);
  EXPECT_EQ(batches.spec(), (ElementSpec{{DType::kInt64, {4}}}));
  EXPECT_EQ(Read(batches.Repeat(2)), (Rows{{10, 20, 40, 50}, {10, 20, 40, 50}}));
}

TEST_F(Pipelines, NestAndPad) {
  const auto up_to = [&](const Element& n) { return Dataset::Range(graph_, 0, n[0]).Batch(9); };
  const Dataset runs = Dataset::Range(graph_, 1, 4).FlatMap(up_to);
  EXPECT_EQ(Read(runs.PaddedBatch(2, {}, {-1})), (Rows{{0, -1, 0, 1}, {0, 1, 2}}));
}

TEST_F(Pipelines, CaptureTensorsAndVariables) {
  const Output offset = ops::Placeholder(graph_, DType::kInt64, {});
  const Variable scale(graph_, Tensor::Scalar<int64_t>(10), {.use_resource = true});
  const Dataset scaled = Dataset::Range(graph_, 1, 3).Map([&](const Element& n) {
    return Element{n[0] * scale + offset};
  });
  EXPECT_TRUE(FailsWith(Thrown([&] { Iterator::OneShot(scaled); }), Code::kInvalidArgument,
                        "initializable"));
  const Iterator iterator = Iterator::Initializable(scaled);
  session_.Run(scale.initializer());
  session_.Run(iterator.initializer(), {{offset, Tensor::Scalar<int64_t>(5)}});
  EXPECT_EQ(Drain(iterator.GetNext()[0]), (Rows{{15}, {25}}));
}

TEST_F(Pipelines, LetAStateGrow) {
  const Output none = ops::Constant(graph_, Tensor(DType::kInt64, {0}));
  const Element all =
      Dataset::Range(graph_, 0, 3).Reduce({none}, [](const Element& seen, const Element& n) {
        return Element{ops::Concat({seen[0], ops::ExpandDims(n[0], 0)}, 0)};
      });
  EXPECT_EQ(all[0].shape(), PartialShape{kUnknownDim});
  EXPECT_EQ(NumbersOf(session_.Eval(all[0])), (Numbers{0, 1, 2}));
}

TEST_F(Pipelines, ParseExamplesIntoDenseAndSparseComponents) {
  // An Example whose feature "n" is [7, 8], and an empty one.
  const std::string both = "\n\r\n\x0b\n\x01n\x12\x06\x1a\x04\n\x02\x07\x08";
  const Output records = ops::Constant(graph_, Tensor::Vector<std::string>({both, ""}));
  const auto parse = [](const Element& batch) {
    return ParseExamples(batch[0], {{"absent", DType::kInt64, Shape(), 5}, {"n", DType::kInt64}});
  };
  const Element parsed = Dataset::FromTensors({records}).Map(parse).SingleElement();
  EXPECT_EQ(NumbersOf(session_.Eval(parsed[0])), (Numbers{5, 5}));
  EXPECT_EQ(NumbersOf(session_.Eval(parsed[1].values)), (Numbers{7, 8}));
  EXPECT_EQ(NumbersOf(session_.Eval(parsed[1].dense_shape)), (Numbers{2, 2}));
  EXPECT_THROW(ops::Neg(parsed[1]), TypeError);
}

}  // namespace
}  // namespace shoal::pipeline
