#include "ops/builtin_ops.h"

#include <span>

#include "ops/array/families.h"
#include "ops/data/families.h"
#include "ops/embedding/families.h"
#include "ops/files/families.h"
#include "ops/flow/families.h"
#include "ops/fusion/families.h"
#include "ops/lookup/families.h"
#include "ops/math/families.h"
#include "ops/nn/families.h"
#include "ops/parsing/families.h"
#include "ops/readers/families.h"
#include "ops/sparse/families.h"
#include "ops/state/families.h"
#include "ops/strings/families.h"
#include "ops/tables/families.h"

namespace shoal {
namespace {

constexpr std::span<const OpFamily> kFolders[] = {
    kArrayFamilies,   data::kDataFamilies, kEmbeddingFamilies, kFilesFamilies,   kFlowFamilies,
    kFusionFamilies,  kLookupFamilies,     kMathFamilies,      kNnFamilies,      kParsingFamilies,
    kReadersFamilies, kSparseFamilies,     kStateFamilies,     kStringsFamilies, kTablesFamilies,
};

}  // namespace

void DefineBuiltinOps(OpRegistry& ops) {
  for (const std::span<const OpFamily> folder : kFolders) {
    for (const OpFamily define : folder) define(ops);
  }
}

const OpRegistry& BuiltinOps() {
  static const OpRegistry* const registry = [] {
    auto* ops = new OpRegistry;
    DefineBuiltinOps(*ops);
    return ops;
  }();
  return *registry;
}

}  // namespace shoal
