// The half of shoal/saver.h that runs steps; builder/training/saver.cc builds the nodes.

#include "shoal/saver.h"

#include "base/errors.h"
#include "builder/training/row_moves.h"
#include "client/restore.h"
#include "io/file_system.h"
#include "shoal/session.h"
#include "storage/checkpoint/save_sequence.h"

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
  MakeDirectories(DirName(LocalPath(prefix).ValueOrThrow())).ThrowIfError();
  SaveCheckpoint({prefix, builder::RowOrdersToRecord(nodes_.save.op()), &history_},
                 [&](const std::string& staged) {
                   session.Eval(nodes_.save, {{nodes_.prefix, Tensor::Scalar(staged)}});
                 });
  return prefix;
}

void Saver::Restore(Session& session, const std::string& prefix) const {
  RunRestore(session, nodes_.restore, nodes_.prefix, prefix);
}

void RunRestore(Session& session, const Operation& restore, const Output& prefix_tensor,
                const std::string& prefix) {
  const builder::RestorePlan plan(restore, prefix);
  Feeds feeds = {{prefix_tensor, Tensor::Scalar(prefix)}};
  for (const auto& [input, strings] : plan.feeds()) {
    feeds.emplace_back(input, Tensor::Vector<std::string>(strings));
  }
  session.Run(restore, feeds);
  plan.Commit();
}

}  // namespace shoal
