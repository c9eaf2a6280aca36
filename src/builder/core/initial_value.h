#pragma once

#include <string_view>

#include "shoal/graph.h"

namespace shoal::builder {

// `value`, computed from the InitializedValue() of each variable that it reads, so that all
// variables can be initialised in one step. Copied nodes get `suffix` after their names.
Output ReadingInitializedValues(const Output& value, std::string_view suffix);

}  // namespace shoal::builder
