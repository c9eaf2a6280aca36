// Hosts, and the nodes that are bound to them.

#include "shoal/hosts.h"

#include <map>
#include <tuple>

#include "base/errors.h"
#include "extras/hosts/site.h"
#include "graph/device_name.h"
#include "shoal/ops.h"

namespace shoal::hosts {

std::string Host::device() const { return TaskName(job, task); }

bool Host::operator<(const Host& other) const {
  return std::tie(job, task) < std::tie(other.job, other.task);
}

std::string ToString(const Host& host) { return host.device(); }

Output ConstantOn(const Graph& graph, const Host& host, const Input& value, std::string_view name) {
  if (value.output()) return CopyTo(value.output(), host, name);
  const detail::OnHost there(graph, host);
  return ops::Constant(graph, value, DType::kInvalid, name);
}

Variable VariableOn(const Graph& graph, const Host& host, const Input& initial_value,
                    const VariableOptions& options) {
  const detail::OnHost there(graph, host);
  return {graph, initial_value, options};
}

std::optional<Host> HostOf(const Output& tensor) {
  const DeviceName device = DeviceName::Parse(tensor.op().device()).ValueOrThrow();
  if (!device.job || !device.task) return std::nullopt;
  return Host{*device.job, *device.task};
}

Output CopyTo(const Output& tensor, const Host& host, std::string_view name) {
  const detail::OnHost there(tensor.graph(), host);
  return ops::Identity(tensor, name.empty() ? "copy" : name);
}

StoredCopy CopyToVariable(const Output& tensor, const Host& host, std::string_view name) {
  if (!tensor.shape().IsFullyKnown()) {
    throw Error(InvalidArgument("a variable cannot hold a copy of '", tensor.name(),
                                "', whose shape ", tensor.shape(), " is not fully known"));
  }
  const Graph graph = tensor.graph();
  const detail::OnHost there(graph, host);
  const std::string full_name =
      name.empty() ? StrCat(tensor.op().name(), "/copy") : StrCat(graph.name_scope(), name);
  const Variable variable = GetVariable(
      graph, tensor.shape(), initializers::Zeros(),
      {.name = full_name, .dtype = tensor.dtype(), .trainable = false, .use_resource = true});
  // Not a read of the variable, which another process may have written meanwhile.
  const Output copy = ops::Identity(tensor, "copy");
  return {ops::After({variable.Update("Assign", {copy})}, copy, "stored"), variable};
}

Output SumOn(const std::vector<Output>& terms, const Host& host, std::string_view name) {
  if (terms.empty()) throw Error(InvalidArgument("a sum needs at least one term"));
  const Graph graph = terms.front().graph();
  std::map<Host, std::vector<Output>> terms_on;
  for (const Output& term : terms) terms_on[HostOf(term).value_or(host)].push_back(term);
  std::vector<Output> parts;
  for (const auto& [owner, own_terms] : terms_on) {
    const detail::OnHost there(graph, owner);
    parts.push_back(own_terms.size() == 1 ? own_terms[0] : ops::AddN(own_terms, "partial_sum"));
  }
  if (name.empty()) name = "sum";
  if (parts.size() == 1) return CopyTo(parts[0], host, name);
  const detail::OnHost there(graph, host);
  return ops::AddN(parts, name);
}

}  // namespace shoal::hosts
