// A GraphDef's bytes, through lowering, import, placement and planning to execution, as a server
// takes them.

#include "client/wait.h"
#include "ops/builtin_ops.h"
#include "server/task.h"
#include "targets.h"
#include "tensorflow/lower/lowering.h"
#include "wire/encoding.h"

namespace shoal::fuzz {
namespace {

using Kind = ClientRequest::Kind;

// A graph may rightly loop or wait for ever.
constexpr std::chrono::milliseconds kStepLimit(3);
constexpr int kNumResults = 3;

ClientReply Ask(MasterChannel& master, ClientRequest request,
                std::chrono::milliseconds limit = {}) {
  const InterruptCheck never;
  Deadline deadline(never);
  deadline.Limit(limit);
  return Await(master, std::move(request), deadline);
}

bool Compute(MasterChannel& master, int node, bool verbatim) {
  ClientReply plan =
      Ask(master,
          {.kind = Kind::kPrepare, .verbatim = verbatim, .signature = {.fetches = {{node, 0}}}});
  if (!plan.status.ok()) {
    plan = Ask(master,
               {.kind = Kind::kPrepare, .verbatim = verbatim, .signature = {.targets = {node}}});
  }
  if (!plan.status.ok()) return false;
  const ClientReply reply =
      Ask(master, {.kind = Kind::kRun, .handle = plan.handle, .trace = verbatim}, kStepLimit);
  // Encoding reads every element.
  for (const Tensor& fetch : reply.fetches) {
    if (fetch.size() < 10'000) EncodeTensorProto(fetch).status().IgnoreError();
  }
  return reply.status.ok() || reply.status.code() == Code::kDeadlineExceeded;
}

bool Run(std::string_view input) {
  Result<GraphDef> graph = LowerForImport(input, BuiltinOps());
  if (!graph.ok()) return false;
  for (const NodeDef& node : graph->nodes) {
    if (MentionsFileOp(node.op)) return false;
  }
  const int size = static_cast<int>(graph->nodes.size());
  // It has no port, and knows of no other task.
  const std::shared_ptr<Task> task = Task::Start({.job = "localhost"}, {});
  const std::shared_ptr<MasterChannel> master = task->master().NewChannel(Origin());
  Ask(*master, {.kind = Kind::kOpen}).status.ThrowIfError();
  bool ran = Ask(*master, {.kind = Kind::kExtend, .nodes = std::move(graph->nodes)}).status.ok();
  if (ran) {
    for (int node = std::max(0, size - kNumResults); node < size; ++node)
      ran = Compute(*master, node, /*verbatim=*/false);
    ran = Compute(*master, size - 1, /*verbatim=*/true) && ran;
  }
  Ask(*master, {.kind = Kind::kClose});
  return ran;
}

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds;
  for (const GraphDef& graph : SampleGraphs()) seeds.push_back(*EncodeGraphDef(graph));
  return seeds;
}

std::string Mutate(std::string_view input, uint32_t seed) {
  Result<GraphDef> decoded = LowerForImport(input, BuiltinOps());
  GraphDef graph = decoded.ok() ? *std::move(decoded) : GraphDef();
  Vary(graph, seed);
  return *EncodeGraphDef(graph);
}

}  // namespace

const Target kGraph = {"graph", Run, Seeds, Mutate};

}  // namespace shoal::fuzz
