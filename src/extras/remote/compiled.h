#pragma once

#include <memory>

#include "extras/remote/protocol.h"
#include "extras/remote/site.h"
#include "kernel/function_runner.h"

namespace shoal::remote {

// A computation on its server is a function.
using Compiled = FunctionRunner;

// `source` may be hostile. It is refused if a node has state or touches a file.
Result<std::shared_ptr<const Compiled>> Compile(Source source, const Site& site);

}  // namespace shoal::remote
