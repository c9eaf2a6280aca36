#include "builder/core/top_level.h"

#include "builder/core/scopes.h"

namespace shoal::builder {

bool IsAtTopLevel(const Graph& graph) {
  const ThreadScopes& scopes = ScopesOf(graph.state());
  return scopes.region == nullptr && ControlInputsFor(scopes, {}).empty();
}

}  // namespace shoal::builder
