#include <algorithm>

#include "base/memory_limit.h"
#include "io/file.h"
#include "io/file_system.h"
#include "kernel/op_registry.h"
#include "ops/files/families.h"

namespace shoal {
namespace {

Status ReadFileShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(InputOfRank(context, 0, 0, "the file's name").status());
  return ScalarOutputs(context);
}

Status ReadFile(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const std::string path,
                         ResolvePath(context.input(0).scalar<std::string>()));
  SHOAL_ASSIGN_OR_RETURN(File file, File::OpenForReading(path));
  MemoryCharge charge;
  SHOAL_ASSIGN_OR_RETURN(std::string contents, file.ReadToEnd(&charge));
  context.SetOutput(0, Tensor::Scalar(std::move(contents)));
  return OkStatus();
}

Status MatchingFilesShape(ShapeContext& context) {
  if (context.input(0).rank() > 1) {
    return InvalidArgument("the patterns must be a scalar or a vector, not ", context.input(0));
  }
  context.set_output(0, {kUnknownDim});
  return OkStatus();
}

Status MatchingFiles(KernelContext& context) {
  std::vector<std::string> paths;
  for (const TensorString& pattern : context.input(0).strings()) {
    SHOAL_ASSIGN_OR_RETURN(const std::vector<std::string> matches, MatchingPaths(pattern.str()));
    paths.insert(paths.end(), matches.begin(), matches.end());
  }
  std::sort(paths.begin(), paths.end());
  context.SetOutput(0, Tensor::Vector<std::string>(paths));
  return OkStatus();
}

}  // namespace

// Both are stateful, so that no plan takes a file for a constant.
void DefineFileOps(OpRegistry& ops) {
  ops.Define("ReadFile", "The contents of a file on the node's task.")
      .Effects(OpEffects::kNone)
      .WaitsForFiles()
      .In("filename", DType::kString)
      .Out("contents", DType::kString)
      .Shape(ReadFileShape)
      .Cpu(ReadFile);
  ops.Define("MatchingFiles", "The paths that fit one or more wildcard patterns, sorted.")
      .Effects(OpEffects::kNone)
      .WaitsForFiles()
      .In("pattern", DType::kString)
      .Out("filenames", DType::kString)
      .Shape(MatchingFilesShape)
      .Cpu(MatchingFiles);
}

}  // namespace shoal
