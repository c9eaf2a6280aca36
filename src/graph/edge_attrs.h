#pragma once

#include <string_view>

namespace shoal {

// Marks a Send or Recv whose other end knows the edge by a key rather than by a port, as stock
// TensorFlow does. Such an edge is always pulled.
inline constexpr std::string_view kKeyedAttr = "_keyed";

}  // namespace shoal
