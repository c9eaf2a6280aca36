#include <cstdlib>
#include <filesystem>

#include "shoal/shoal.h"
#include "storage/scratch_directory.h"
#include "support/status_checks.h"
#include "tensorflow/services/served_connection.h"

namespace shoal {
namespace {

Server LoneServer(const ServerOptions& options) {
  return Server({{"ps", {"127.0.0.1:0"}}}, "ps", 0, options);
}

TEST(ServerOptions, TwoServersOfAProcessHaveTheirOwnTokens) {
  ServerOptions options;
  options.token = "first";
  const Server first = LoneServer(options);
  options.token = "second";
  const Server second = LoneServer(options);
  const auto call = [](const Server& server, const std::string& token) {
    const ClientOptions link{.token = token, .transport = Transport::kTcp};
    return Thrown([&] { remote::Client(server.target(), {.link = link}); });
  };
  EXPECT_TRUE(IsOk(call(first, "first")));
  EXPECT_TRUE(IsOk(call(second, "second")));
  EXPECT_TRUE(FailsWith(call(second, "first"), Code::kUnauthenticated));
}

using FileRoots = InScratchDirectory;

TEST_F(FileRoots, TwoServersOfAProcessHaveTheirOwn) {
  std::filesystem::create_directory(directory + "/root");
  ServerOptions options;
  const Server unconfined = LoneServer(options);
  options.file_root = directory + "/root";
  const Server confined = LoneServer(options);
  const Graph graph;
  const Output read =
      ops::Apply("ReadFile", {ops::Constant(graph, Tensor::Scalar(directory + "/absent"))});
  const auto try_on = [&](const Server& server) {
    return Thrown([&] { Session(graph, server.target()).Eval(read); });
  };
  EXPECT_TRUE(FailsWith(try_on(unconfined), Code::kNotFound));
  EXPECT_TRUE(FailsWith(try_on(confined), Code::kPermissionDenied, "leads outside"));
}

TEST(ServerOptions, OverridesStandInForVariables) {
  setenv("SHOAL_STALL_SECONDS", "never", 1);
  const ServerOptions options = ServerOptions::FromEnvironment({{"SHOAL_STALL_SECONDS", "2"}});
  EXPECT_EQ(options.stall_time, std::chrono::seconds(2));
  EXPECT_STREQ(std::getenv("SHOAL_STALL_SECONDS"), "never");
  unsetenv("SHOAL_STALL_SECONDS");
}

TEST(ServerOptions, ThoseBuiltByHandAreChecked) {
  ServerOptions options;
  options.peer_timeout = {};
  EXPECT_TRUE(FailsWith(Thrown([&] { LoneServer(options); }), Code::kInvalidArgument, "timeout"));
  EXPECT_TRUE(FailsWith(Thrown([&] { Session(Graph(), "grpc://localhost:1", {}, options); }),
                        Code::kInvalidArgument, "timeout"));
}

TEST(StockCallers, OneWhoseChannelMayHaveGoneToSleepKeepsItsSessions) {
  const std::chrono::seconds timeout(15);
  EXPECT_LT(interop::TimeToComeBack(std::chrono::minutes(1), timeout), timeout);
  EXPECT_GT(interop::TimeToComeBack(std::chrono::minutes(30), timeout), std::chrono::days(3));
  EXPECT_LT(interop::TimeToComeBack(std::chrono::hours(2), timeout), timeout);
}

}  // namespace
}  // namespace shoal
