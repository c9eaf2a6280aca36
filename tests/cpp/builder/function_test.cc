#include <gtest/gtest.h>

#include <thread>

#include "cluster/codec.h"
#include "graph/function_body.h"
#include "shoal/shoal.h"
#include "support/status_checks.h"

namespace shoal {
namespace {

using Values = std::vector<float>;

Values ValuesOf(const Tensor& tensor) {
  return {tensor.values<float>().begin(), tensor.values<float>().end()};
}

Output MapRows(const Function& function, const Output& rows,
               const std::vector<Output>& captured = {}) {
  std::vector<Input> inputs = {rows};
  std::vector<DType> captured_types;
  for (const Output& value : captured) {
    inputs.emplace_back(value);
    captured_types.push_back(value.dtype());
  }
  const Attrs attrs = {{"Targuments", std::vector{rows.dtype()}},
                       {"Tcaptured", captured_types},
                       {"output_types", std::vector{DType::kFloat32}},
                       {"output_shapes", std::vector{PartialShape::Unknown()}},
                       {"f", function}};
  return rows.graph().AddOp("MapDefun", inputs, attrs).output();
}

// The functions run on the ps, so they travel with their plans.
class Functions : public ::testing::Test {
 protected:
  Output Argument(DType dtype = DType::kFloat32) const { return ops::Placeholder(body_, dtype); }
  Output OneTwoThree() const { return ops::Constant(graph_, {1.0, 2.0, 3.0}); }

  const LocalCluster cluster_{1, 1};
  const Graph graph_;
  const Graph body_;
  const Scope on_ps_ = graph_.Device("/job:ps/task:0");
  Session session_{graph_, cluster_.workers[0].target()};
};

TEST_F(Functions, TakeArgumentsAndCaptures) {
  const Output x = Argument();
  const Output scale = Argument();
  const Function function = MakeFunction("scale", {x, scale}, {x * scale + 1});
  const Output mapped = MapRows(function, OneTwoThree(), {ops::Constant(graph_, 10.0)});
  EXPECT_EQ(ValuesOf(session_.Eval(mapped)), (Values{11, 21, 31}));
}

TEST_F(Functions, MayHoldFunctionsAndLoops) {
  const Output x = Argument();
  const std::vector<Output> ends =
      WhileLoop([](const std::vector<Output>& now) { return ops::Less(now[0], 10); },
                [](const std::vector<Output>& now) { return std::vector{now[0] * 2}; }, {x});
  const Function doubling = MakeFunction("double", {x}, {ends[0]});
  const Output row = Argument();
  const Function outer = MakeFunction("double", {row}, {MapRows(doubling, MapRows(doubling, row))});
  const Output rows = ops::Reshape(OneTwoThree(), {1, 3});
  EXPECT_EQ(ValuesOf(session_.Eval(MapRows(outer, rows))), (Values{16, 16, 12}));
}

TEST_F(Functions, UpdateACapturedVariableAsAnEffect) {
  const Variable total(graph_, 0.0, {.use_resource = true});
  const Output x = Argument();
  const Output handle = Argument(DType::kResource);
  const Operation add = body_.AddOp("AssignAddVariableOp", {handle, x});
  const Function function = MakeFunction("count", {x, handle}, {x}, {add});
  session_.Run(total.initializer());
  EXPECT_EQ(ValuesOf(session_.Eval(MapRows(function, OneTwoThree(), {total.handle()}))),
            (Values{1, 2, 3}));
  EXPECT_EQ(session_.Eval(total).scalar<float>(), 6);
}

TEST_F(Functions, WaitForAQueueUntilTheirStepIsCancelled) {
  const Queue queue = Queue::Fifo(graph_, {.capacity = 10, .dtypes = {DType::kFloat32}});
  const Output x = Argument();
  const Output handle = Argument(DType::kResource);
  const Operation take =
      body_.AddOp("QueueDequeueV2", {handle}, {{"component_types", std::vector{DType::kFloat32}}});
  const Function function = MakeFunction("take", {x, handle}, {x + take.output()});
  const Output mapped = MapRows(function, OneTwoThree(), {queue.handle()});
  const Operation put = queue.Enqueue({10.0});

  EXPECT_TRUE(FailsWith(
      Thrown([&] { session_.Run({mapped}, {}, {}, {.timeout = std::chrono::milliseconds(50)}); }),
      Code::kDeadlineExceeded));
  // The cancelled call takes none of these.
  const std::jthread producer([&] {
    for (int i = 0; i < 3; ++i) session_.Run(put);
  });
  EXPECT_EQ(ValuesOf(session_.Eval(mapped)), (Values{11, 12, 13}));
}

TEST_F(Functions, FailWithTheirNameAndTheirNodes) {
  const Output x = Argument();
  const Function function = MakeFunction("fold", {x}, {ops::Reshape(x, {2}, "pairs")});
  EXPECT_TRUE(FailsWith(Thrown([&] { session_.Eval(MapRows(function, OneTwoThree())); }),
                        Code::kInvalidArgument, "'fold' failed: node 'pairs'"));
  EXPECT_TRUE(FailsWith(Thrown([&] {
                          session_.Eval(MapRows(function, ops::Constant(graph_, {1, 2})));
                        }),
                        Code::kInvalidArgument, "argument 0 of 'fold' must be float32"));
  EXPECT_TRUE(FailsWith(Thrown([&] { MakeFunction("open", {x}, {x + Argument()}); }),
                        Code::kInvalidArgument, "not among the arguments"));
}

// Each function holds the one before it twice.
Attrs Nested(int depth) {
  Attrs attrs;
  for (int level = 0; level < depth; ++level) {
    const Function function =
        std::make_shared<FunctionDef>(FunctionDef{.nodes = {{.attrs = attrs}}});
    attrs = {{"a", function}, {"b", function}};
  }
  return attrs;
}

TEST(FunctionCodec, WritesAFunctionOnceAndBoundsTheDepth) {
  for (const int depth : {kMaxFunctionDepth, kMaxFunctionDepth + 1}) {
    Frame frame = Encode(Nested(depth));
    EXPECT_LT(frame.header.size(), 100 * depth);
    Decoder decoder(frame);
    const auto attrs = decoder.Read<Attrs>();
    ASSERT_EQ(decoder.ok(), depth == kMaxFunctionDepth);
    if (decoder.ok()) {
      EXPECT_EQ(attrs["a"].AsFunction(), attrs["b"].AsFunction());
    }
  }
}

}  // namespace
}  // namespace shoal
