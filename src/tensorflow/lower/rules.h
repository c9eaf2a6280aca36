#pragma once

#include <string_view>

#include "tensorflow/lower/expansion.h"
#include "tensorflow/lower/functions.h"

// How each op that has no kernel is expanded. The finders give null for any other op.

namespace shoal {

using CallRule = void (*)(Expansion&, const Inliner&);
// PartitionedCall, If, Case, While and their kin.
CallRule FindCallRule(std::string_view op);
// For a node whose op is the name of a function.
void ExpandDirectCall(Expansion& expansion, const Inliner& inliner);
void ExpandSwitchN(Expansion& expansion);

using CompositeRule = void (*)(Expansion&);
// The ops that TensorFlow's optimiser and its other passes put into a graph.
CompositeRule FindCompositeRule(std::string_view op);

}  // namespace shoal
