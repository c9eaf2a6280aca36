#pragma once

#include <string>

#include "shoal/session.h"

namespace shoal {

// Runs a Saver's restore op, whoever built it, with `prefix` fed to `prefix_tensor`. Each id of an
// embedding table keeps its row.
void RunRestore(Session& session, const Operation& restore, const Output& prefix_tensor,
                const std::string& prefix);

}  // namespace shoal
