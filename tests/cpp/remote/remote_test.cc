// What only C++ can see: shared memory, and a client that does not keep to the protocol. The
// operations are tested from Python.

#include "shoal/remote.h"

#include <gtest/gtest.h>

#include <vector>

#include "extras/remote/attachment.h"
#include "extras/remote/lower.h"
#include "support/status_checks.h"
#include "tensor/elements.h"

namespace shoal::remote {
namespace {

using Kind = Order::Kind;

Tensor Zeros(int64_t size) { return Tensor::Zeros(DType::kFloat32, {size}); }

Computation AddOne(int64_t size) {
  const Builder builder("add-one");
  return builder.Build(builder.Parameter(Type(DType::kFloat32, {size})) + 1);
}

TEST(RemoteBuffers, TuplesShareTheirElementsUntilTheLastHandleGoes) {
  const Client client;
  const Tensor ours = Zeros(100);
  const Buffer array = client.Upload(ours);
  const Buffer tuple = client.MakeTuple({array, client.MakeTuple({array})});
  const Buffer inner = tuple.Destructure()[1].Destructure()[0];
  array.Delete();
  tuple.Delete();
  EXPECT_EQ(inner.Download().array().raw(), ours.raw());
  EXPECT_FALSE(ours.IsExclusive());
  inner.Delete();
  EXPECT_EQ(client.GetUsage().arrays, 0);
  EXPECT_TRUE(ours.IsExclusive());
}

TEST(RemoteBuffers, BorrowedElementsAreCopied) {
  const Client client;
  std::vector<float> ours(100, 1);
  const Buffer buffer =
      client.Upload(Tensor::Borrow(DType::kFloat32, {100}, ours.data(), std::make_shared<int>()));
  ours[0] = 2;
  EXPECT_EQ(buffer.Download().array().values<float>()[0], 1);
}

TEST(RemoteBuilder, OperatorsTakePlainNumbers) {
  const Builder builder("operators");
  const Operand n = builder.Parameter(Type(DType::kInt64, {3}));
  const Operand is_middle = (n > 0) & (n <= 7) & ~((n < 2) | (n >= 9));
  const Computation computation = builder.Build(Select(is_middle, -n / 2, (1 - n * 3) % 4 ^ 1));
  const Client client;
  const Buffer result =
      client.Compile(computation).Execute({client.Upload(Tensor::Vector<int64_t>({-2, 7, 9}))});
  EXPECT_TRUE(Identical(result.Download().array(), Tensor::Vector<int64_t>({2, -3, -1})));
  EXPECT_THROW(n + 0.5, TypeError);
  EXPECT_TRUE(FailsWith(Thrown([] { Add(1, 2); }), Code::kInvalidArgument, "from a builder"));
  EXPECT_TRUE(FailsWith(Thrown([&] { GetElement(builder.Tuple({n}), 1); }), Code::kInvalidArgument,
                        "has no element 1"));
}

TEST(RemoteBuilder, ABroadcastInsideAChainIsNeverSpelledOut) {
  const Builder builder("chain");
  const Operand matrix = builder.Parameter(Type(DType::kFloat32, {4, 3}));
  const Operand row = builder.Parameter(Type(DType::kFloat32, {3}));
  std::vector<std::string> ops;
  for (const NodeDef& node : Lower(builder.Build(Exp(Broadcast(row, {4, 3})) * matrix)).graph.nodes)
    ops.push_back(node.op);
  EXPECT_EQ(StrJoin(ops, " "), "Placeholder Placeholder Exp Mul");
}

class RogueClient : public ::testing::Test {
 protected:
  static constexpr Handle kArray = 1;
  static constexpr Handle kAddOne = 2;
  static constexpr Handle kResult = 3;

  RogueClient() {
    server_.Tell({.kind = Kind::kUpload, .results = {kArray}, .arrays = {Zeros(4)}});
    server_.Tell({.kind = Kind::kCompile, .results = {kAddOne}, .source = Lower(AddOne(4))});
  }

  Status OutcomeOf(const Order& order) {
    server_.Tell(order);
    return Thrown([&] { server_.Ask({Kind::kAwait, order.results}); });
  }
  Status Executing(std::vector<Handle> handles, std::vector<Handle> results = {kResult}) {
    return OutcomeOf({Kind::kExecute, std::move(handles), std::move(results)});
  }
  Status Compiling(Source source) {
    return OutcomeOf({.kind = Kind::kCompile, .results = {kResult}, .source = std::move(source)});
  }

  Attachment server_{"", {}, false};
};

TEST_F(RogueClient, WrongHandlesFailThatOrderOnly) {
  EXPECT_TRUE(FailsWith(Executing({kAddOne, 9}), Code::kNotFound, "no handle 9"));
  EXPECT_TRUE(FailsWith(Executing({kArray, kArray}), Code::kInvalidArgument, "not an executable"));
  EXPECT_TRUE(FailsWith(Executing({kAddOne, kAddOne}), Code::kInvalidArgument, "not an array"));
  EXPECT_TRUE(FailsWith(Executing({kAddOne}), Code::kInvalidArgument, "takes 1 arguments"));
  EXPECT_TRUE(FailsWith(Executing({kAddOne, kArray}, {3, 4}), Code::kInvalidArgument, "2 handles"));
  EXPECT_TRUE(IsOk(Executing({kAddOne, kArray})));
}

TEST_F(RogueClient, WrongArraysAreRefused) {
  const auto uploading = [&](const Tensor& array) {
    return OutcomeOf({.kind = Kind::kUpload, .results = {kArray}, .arrays = {array}});
  };
  EXPECT_TRUE(FailsWith(uploading(Tensor()), Code::kInvalidArgument, "cannot hold"));
  EXPECT_TRUE(IsOk(uploading(Tensor::Scalar(true))));
  EXPECT_FALSE(Executing({kAddOne, kArray}).ok());
  EXPECT_EQ(server_.Ask({Kind::kAwait}).usage.bytes, 1);
}

TEST_F(RogueClient, AComputationCannotReachStateOrFiles) {
  for (const char* op : {"ReadFile", "VariableV2", "FIFOQueueV2", "_Fused", "Nothing"}) {
    EXPECT_TRUE(FailsWith(Compiling({.name = "x", .graph = {{{.name = "a", .op = op}}}}),
                          Code::kInvalidArgument, "has no place in a computation"));
  }
  Source source = Lower(AddOne(4));
  source.results = {{99, 0}};
  EXPECT_TRUE(FailsWith(Compiling(source), Code::kNotFound, "cannot compile 'add-one'"));
}

TEST_F(RogueClient, AMalformedOrderClosesItsConnection) {
  server_.Tell({Kind::kExecute});
  EXPECT_FALSE(Thrown([&] { server_.Ask({Kind::kAwait}); }).ok());
  EXPECT_TRUE(server_.connection().is_lost());
}

}  // namespace
}  // namespace shoal::remote
