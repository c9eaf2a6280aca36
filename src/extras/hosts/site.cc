#include "extras/hosts/site.h"

#include <algorithm>

#include "base/errors.h"
#include "shoal/ops.h"

namespace shoal::hosts::detail {
namespace {

using std::chrono::milliseconds;

constexpr std::string_view kContainer = "shoal_hosts";

milliseconds Checked(milliseconds timeout) {
  if (timeout.count() >= 0) return timeout;
  throw Error(InvalidArgument("a timeout cannot be ", timeout.count(), " ms"));
}

}  // namespace

OnHost::OnHost(const Graph& graph, const Host& host)
    : alone_(graph.ColocateWith({}, true)),
      undecided_(graph.ClearDevice()),
      there_(graph.Device(host.device())) {}

Deadline::Deadline(milliseconds timeout)
    : timeout_(Checked(timeout)), start_(std::chrono::steady_clock::now()) {}

milliseconds Deadline::remaining() const {
  if (timeout_.count() == 0) return timeout_;
  const auto spent = std::chrono::floor<milliseconds>(std::chrono::steady_clock::now() - start_);
  return std::max(timeout_ - spent, milliseconds(1));
}

std::string Deadline::Describe() const {
  return StrCat("timed out after ", timeout_.count(), " ms");
}

Site::Site(ClusterSpec cluster, Host self, milliseconds timeout)
    : self_(std::move(self)),
      timeout_(Checked(timeout)),
      server_(std::move(cluster), self_.job, self_.task),
      session_(graph_, server_.target()) {}

Deadline Site::DeadlineOf(const WaitOptions& options) const {
  return Deadline(options.timeout.count() != 0 ? options.timeout : timeout_);
}

Queue Site::SharedQueue(const Host& host, const std::string& name,
                        std::vector<DType> dtypes) const {
  const OnHost there(graph_, host);
  const Scope apart = graph_.Container(kContainer);
  return Queue::Fifo(graph_, {.dtypes = std::move(dtypes), .shared_name = name});
}

Output Site::SharedScalar(const Host& host, const std::string& name, DType dtype) const {
  const OnHost there(graph_, host);
  const Attrs attrs = {{"dtype", dtype},
                       {"shape", Shape()},
                       {"container", std::string(kContainer)},
                       {"shared_name", name}};
  return graph_.AddOp("VariableV2", {}, attrs).output();
}

Callable Site::Elementwise(std::string_view op, DType dtype) {
  auto steps = elementwise_.Lock();
  const std::pair key(std::string(op), dtype);
  if (const auto found = steps->find(key); found != steps->end()) return found->second;
  const OnHost here(graph_, self_);
  const Output x = ops::Placeholder(graph_, dtype);
  const Output y = ops::Placeholder(graph_, dtype);
  const Callable step = session_.MakeCallable({ops::Apply(op, {x, y})}, {x, y});
  return (*steps)[key] = step;
}

void Site::Stop() {
  has_stopped_ = true;
  session_.Close();
  server_.Stop();
}

void Site::CheckServing() const {
  if (has_stopped_) throw Error(Cancelled(self_, " has left the cluster"));
}

}  // namespace shoal::hosts::detail
