#include "plan/embedding/passes.h"

namespace shoal {

void UpdateFromRows(GraphEditor& graph) {
  for (int id = 0; id < graph.size(); ++id) {
    if (!graph.Is(id, "ApplyAdam") && !graph.Is(id, "ResourceApplyAdam")) continue;
    const Node& update = graph[id];
    const int sum = update.inputs.back().node;
    const DType dtype = update.attrs["T"].AsType();
    if (!graph.Is(sum, "UnsortedSegmentSum") || !graph.HasOneUse(sum) ||
        graph[sum].task != update.task || graph.IsSpared(update.task) ||
        graph.IsRefVariable(graph[sum].inputs[0]) || SizeOf(dtype) < sizeof(float)) {
      continue;
    }
    std::vector<Endpoint> inputs = update.inputs;
    inputs.pop_back();
    inputs.insert(inputs.end(), graph[sum].inputs.begin(), graph[sum].inputs.end());
    Attrs attrs = update.attrs;
    for (const char* attr : {"Tindices", "Tnumsegments"}) attrs.Set(attr, graph[sum].attrs[attr]);
    graph.Replace(id, StrCat("_", update.op->name, "FromRows"), std::move(attrs),
                  std::move(inputs));
    graph.CopyControlInputs(sum, id);
  }
}

}  // namespace shoal
