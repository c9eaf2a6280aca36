#include "base/str_cat.h"

#include <cstdio>

namespace shoal {

void AppendNumber(std::string& out, int64_t value) { out += std::to_string(value); }
void AppendNumber(std::string& out, uint64_t value) { out += std::to_string(value); }

void AppendNumber(std::string& out, double value) {
  char text[32];
  out.append(text, std::snprintf(text, sizeof(text), "%g", value));
}

}  // namespace shoal
