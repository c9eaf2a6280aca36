#include "targets.h"

#include <cstdio>
#include <cstdlib>

#include "ops/builtin_ops.h"

namespace shoal::fuzz {

void Require(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken promise: %s\n", promise);
  std::abort();
}

std::vector<std::string_view> Split(std::string_view input, std::string_view mark) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; (end = input.find(mark)) != std::string_view::npos;) {
    parts.push_back(input.substr(0, end));
    input.remove_prefix(end + mark.size());
  }
  parts.push_back(input);
  return parts;
}

bool MentionsFileOp(std::string_view bytes) {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> found;
    for (const OpDefinition* op : BuiltinOps().All()) {
      // A dataset's files are opened later, by its iterator.
      const bool names_files = !op->inputs.empty() && op->inputs[0].name == "filenames";
      if (op->waits_for_files || names_files) found.push_back(op->name);
    }
    return found;
  }();
  for (const std::string& name : names) {
    if (bytes.find(name) != std::string_view::npos) return true;
  }
  return false;
}

}  // namespace shoal::fuzz
