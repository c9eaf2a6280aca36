// The half of shoal/saver.h that runs steps; builder/saver.cc builds the nodes.

#include "shoal/saver.h"

#include <filesystem>

#include "base/errors.h"
#include "shoal/session.h"
#include "storage/file_system.h"

namespace shoal {
namespace {

std::vector<NamedVariable> AllVariables(const Graph& graph) {
  const std::vector<Variable> variables = GlobalVariables(graph);
  return {variables.begin(), variables.end()};
}

}  // namespace

Saver::Saver(const Graph& graph, const SaverOptions& options)
    : Saver(graph, AllVariables(graph), options) {}

Saver::Saver(const Graph& graph, const std::vector<NamedVariable>& variables,
             const SaverOptions& options)
    : nodes_(BuildSaverNodes(graph, variables, options)), history_(options.retention) {}

std::string Saver::Save(Session& session, const std::string& path, std::optional<int64_t> step) {
  std::string prefix = step ? StrCat(path, "-", *step) : path;
  const std::string local = LocalPath(prefix).ValueOrThrow();
  MakeDirectories(DirName(local)).ThrowIfError();
  try {
    session.Eval(nodes_.save, {{nodes_.prefix, Tensor::Scalar(prefix)}});
  } catch (const Error&) {
    std::error_code ignored;
    if (!nodes_.staging_suffix.empty()) {
      std::filesystem::remove_all(local + nodes_.staging_suffix, ignored);
    }
    throw;
  }
  history_.Record(prefix);
  return prefix;
}

void Saver::Restore(Session& session, const std::string& prefix) const {
  session.Run(nodes_.restore, {{nodes_.prefix, Tensor::Scalar(prefix)}});
}

}  // namespace shoal
