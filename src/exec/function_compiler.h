#pragma once

#include <memory>
#include <string>

#include "graph/function_body.h"
#include "kernel/op_registry.h"

namespace shoal {

// Plans `body` for the one task of `scope`, with the passes that a session's steps get. It may be
// malformed.
Result<std::shared_ptr<const FunctionRunner>> CompileFunction(
    std::string name, FunctionBody body, const OpRegistry& ops, bool optimize,
    std::shared_ptr<const TaskScope> scope);

// For a TaskScope. `ops` must outlive it.
FunctionCompiler FunctionCompilerFor(const OpRegistry& ops, bool optimize);

}  // namespace shoal
