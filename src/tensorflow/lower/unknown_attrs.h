#pragma once

#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "wire/messages.h"

namespace shoal {

// Fails with kUnimplemented if `node` has an attr that is not known and might mean something. One
// that starts with an underscore is a hint, and a new attr's empty, zero or false value is how
// TensorFlow says that the op does what it did before.
Status CheckUnknownAttrs(const wire::NodeDef& node, FunctionRef<bool(std::string_view)> is_known);

// Whether some release of TensorFlow gives `op`, which Shoal replaces by other nodes, that attr.
bool IsAttrOfReplacedOp(std::string_view op, std::string_view attr);

}  // namespace shoal
