#include <algorithm>
#include <filesystem>

#include "io/file_system.h"
#include "ops/builtin_ops.h"
#include "shoal/shoal.h"
#include "storage/saved_model/pending_export.h"
#include "storage/saved_model/stored_model.h"
#include "storage/scratch_directory.h"
#include "support/status_checks.h"

namespace shoal {
namespace {

// The model of tests/python/support/exports.py.
constexpr const char* kExported = SHOAL_TESTS_DIR "/python/saved_model/fixture";

using SavedModels = InScratchDirectory;

std::map<std::string, Tensor> RequestForRow(int64_t id) {
  return {{"ids/indices", Tensor::Vector<int64_t>({0, 0}).Reshaped({1, 2})},
          {"ids/values", Tensor::Vector<int64_t>({id})},
          {"ids/dense_shape", Tensor::Vector<int64_t>({1, 1})},
          {"times", Tensor::Scalar(2)}};
}

TEST_F(SavedModels, RunWithTheirVariablesAndAssets) {
  const LocalCluster cluster(1, 0);
  for (const std::string& target : {std::string(), cluster.workers[0].target()}) {
    SavedModel model(kExported, {.target = target});
    EXPECT_EQ(model.signatures().at("serving_default").method, "tensorflow/serving/predict");
    const std::map<std::string, Tensor> answer = model.Run(RequestForRow(4));
    EXPECT_TRUE(std::ranges::equal(answer.at("rows").values<float>(), std::vector{72, 81}));
    EXPECT_EQ(answer.at("motto").scalar<std::string>(), "swim");
  }
}

TEST_F(SavedModels, NameWhatARequestGetsWrong) {
  SavedModel model(kExported);
  EXPECT_TRUE(FailsWith(Thrown([&] { model.Run(RequestForRow(0), "other"); }),
                        Code::kInvalidArgument, "only [serving_default]"));
  EXPECT_TRUE(FailsWith(Thrown([&] {
                          model.Run({{"times", Tensor::Scalar(1)}});
                        }),
                        Code::kInvalidArgument, "but was given [times]"));
}

TEST_F(SavedModels, NameTheFileThatIsAtFault) {
  const auto load = [&](const SavedModelOptions& options = {}) {
    return Thrown([&] { const SavedModel model(directory, options); });
  };
  EXPECT_TRUE(FailsWith(load(), Code::kNotFound, "neither saved_model.pb"));
  std::filesystem::copy(kExported, directory, std::filesystem::copy_options::recursive);
  EXPECT_TRUE(FailsWith(load({.tags = {"gpu"}}), Code::kFailedPrecondition, "[serve]"));
  std::filesystem::resize_file(directory + "/variables/variables.data-00000-of-00001", 3);
  EXPECT_TRUE(FailsWith(load(), Code::kDataLoss, "variables.data-00000-of-00001"));
  std::filesystem::resize_file(directory + "/saved_model.pb", 1000);
  EXPECT_TRUE(FailsWith(load(), Code::kDataLoss, "saved_model.pb"));
}

TEST_F(SavedModels, GetRisingVersionsEvenAfterOlderOnesHaveGone) {
  const std::string model = saved_model::ReadAllGraphs(kExported).ValueOrThrow();
  std::string previous;
  for (int i = 0; i < 5; ++i) {
    auto pending = saved_model::PendingExport::CreateVersion(directory).ValueOrThrow();
    const std::string path = pending.Publish(model, false, BuiltinOps()).ValueOrThrow();
    EXPECT_GT(path, previous);
    std::filesystem::remove_all(std::exchange(previous, path));
    EXPECT_EQ(ListDirectory(directory).ValueOrThrow(), std::vector{BaseName(path)});
  }
}

}  // namespace
}  // namespace shoal
