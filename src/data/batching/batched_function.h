#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "data/column.h"
#include "kernel/op_registry.h"
#include "shoal/graph_def.h"

namespace shoal::data {

// A function of one element, made to work on many at once. Each node runs once for all of them if
// its op has a rule that fits the inputs (see rules.h), and otherwise once for each. That is
// decided on real shapes, so a length that varies in general but not in this batch costs nothing.
// Thread-safe.
class BatchedFunction {
 public:
  // The function must change no state. Null if it has a loop or calls another.
  static std::shared_ptr<const BatchedFunction> Compile(
      const FunctionDef& function, const OpRegistry& ops,
      const std::shared_ptr<const TaskScope>& scope);
  ~BatchedFunction();

  // Throws Error if the function fails for any row, or if the rows take different branches. Only a
  // call for each row can tell what each then gives.
  std::vector<Column> Call(std::vector<Column> arguments, int64_t rows) const;

 private:
  struct Instruction;
  class Compiler;

  explicit BatchedFunction(const OpRegistry& ops);

  const OpRegistry& ops_;
  std::vector<Instruction> instructions_;
  // Each value has a slot. The arguments have the first.
  std::vector<DType> argument_types_;
  std::vector<size_t> results_;
  size_t num_slots_ = 0;
};

}  // namespace shoal::data
