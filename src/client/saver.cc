// The half of shoal/saver.h that runs steps; builder/training/saver.cc builds the nodes.

#include "shoal/saver.h"

#include "base/errors.h"
#include "builder/training/row_moves.h"
#include "client/restore.h"
#include "io/file_system.h"
#include "ops/tables/merge_chain.h"
#include "shoal/session.h"
#include "storage/checkpoint/save_sequence.h"

namespace shoal {
namespace {

std::vector<NamedVariable> AllVariables(const Graph& graph) {
  const std::vector<Variable> variables = GlobalVariables(graph);
  return {variables.begin(), variables.end()};
}

Tensor MarksOf(uint64_t since, uint64_t mark) {
  return Tensor::Vector({static_cast<int64_t>(since), static_cast<int64_t>(mark)});
}

}  // namespace

Saver::Saver(const Graph& graph, const SaverOptions& options)
    : Saver(graph, AllVariables(graph), options) {}

Saver::Saver(const Graph& graph, const std::vector<NamedVariable>& variables,
             const SaverOptions& options)
    : nodes_(BuildSaverNodes(graph, variables, options)), history_(options.retention) {
  if (!options.incremental) return;
  deltas_ = BuildDeltaNodes(graph, variables);
  chain_ = std::make_shared<ChainWriter>();
}

std::string Saver::Save(Session& session, const std::string& path, std::optional<int64_t> step) {
  std::string prefix = step ? StrCat(path, "-", *step) : path;
  MakeDirectories(DirName(ResolvePath(prefix).ValueOrThrow())).ThrowIfError();
  const SaveRequest request = {prefix, builder::RowOrdersToRecord(nodes_.save.op()), &history_};
  const auto write = [&](const std::string& staged) {
    session.Eval(nodes_.save, {{nodes_.prefix, Tensor::Scalar(staged)}});
  };
  const auto mark = [&](uint64_t next) {
    session.Run(deltas_.mark, {{deltas_.marks, MarksOf(0, next)}});
  };
  chain_ == nullptr ? SaveCheckpoint(request, write) : chain_->SaveFull(request, mark, write);
  return prefix;
}

std::string Saver::SaveDelta(Session& session) {
  if (chain_ == nullptr) throw Error(FailedPrecondition("this Saver is not incremental"));
  return chain_->SaveDelta([&](const std::string& staged, uint64_t since, uint64_t mark) {
    session.Eval(deltas_.save,
                 {{deltas_.prefix, Tensor::Scalar(staged)}, {deltas_.marks, MarksOf(since, mark)}});
  });
}

void MergeDeltas(const std::string& delta, const std::string& prefix) {
  SaveRequest request = {prefix};
  for (const SavedTensor& tensor : CheckpointReader(delta).List()) {
    if (tensor.mod_shards != kUnknownRowOrder) request.row_orders[tensor.name] = tensor.mod_shards;
  }
  SaveCheckpoint(
      request, [&](const std::string& staged) { WriteMergedChain(delta, staged).ThrowIfError(); });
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
