#include "graph/stand_ins.h"

#include <algorithm>

#include "base/errors.h"

namespace shoal {
namespace {

bool IsMarked(const Node& node) {
  return node.op->name == "IdentityN" && node.attrs.Find(kNamesOutputsAttr) != nullptr;
}

}  // namespace

Status LackOf(const std::string& name, const Attrs& attrs, std::string_view task) {
  const bool is_unknown = attrs["code"].AsInt() == static_cast<int64_t>(Code::kNotFound);
  return {is_unknown ? Code::kNotFound : Code::kUnimplemented,
          StrCat("node '", name, "' (", attrs["op"].AsString(), ")", task.empty() ? "" : " on ",
                 task, " cannot run: ", attrs["reason"].AsString()),
          name};
}

bool NamesOutputs(const Dataflow& graph, int id) {
  const Node& node = graph[id];
  return IsMarked(node) && node.control_inputs.empty() &&
         std::ranges::none_of(node.inputs,
                              [&](Endpoint input) { return IsMarked(graph[input.node]); });
}

}  // namespace shoal
