#pragma once

#include <memory>

#include "data/captured_function.h"
#include "data/gatherer.h"

namespace shoal::data {

// Calls a function on the elements of an iterator, in order: on whole runs where the function
// allows that, and otherwise on one element after another.
class Applier {
 public:
  Applier(IteratorContext& context, std::unique_ptr<Iterator> input, CapturedFunction function)
      : context_(context), input_(context, std::move(input)), function_(std::move(function)) {}

  // As Iterator::Next. `results` has the function's results for the elements in `given`.
  Result<Poll> Next(int64_t most, Run& given, Run& results);
  // Whether the last failure was the function's, rather than the input's.
  bool has_function_failed() const { return has_function_failed_; }

 private:
  Result<Poll> CallOneByOne(int64_t most, Run& given, Run& results);

  IteratorContext& context_;
  Gatherer input_;
  const CapturedFunction function_;
  // The elements whose results have not been given yet. A call may be under way for the first.
  Run waiting_;
  Awaited<Element> call_;
  // The function's failure for the first of them.
  Status failure_;
  bool has_function_failed_ = false;
};

}  // namespace shoal::data
