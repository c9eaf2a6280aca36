#pragma once

#include <memory>
#include <string>

#include "exec/program.h"
#include "kernel/function_runner.h"

namespace shoal {

// Runs a program that has no peers as a function: its feeds are the arguments and its fetches the
// results. A call is a list of kernel calls where that will do, and otherwise a step of its own.
std::shared_ptr<const FunctionRunner> MakeFunctionRunner(std::string name,
                                                         std::shared_ptr<const Program> program);

}  // namespace shoal
