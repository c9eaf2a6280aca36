#include "ops/builtin_ops.h"

#include "ops/families.h"

namespace shoal {
namespace {

void DefineAll([[maybe_unused]] OpRegistry& ops) {
  // In the order of families.h.
}

}  // namespace

const OpRegistry& BuiltinOps() {
  static const OpRegistry* const registry = [] {
    auto* ops = new OpRegistry;
    DefineAll(*ops);
    return ops;
  }();
  return *registry;
}

}  // namespace shoal
