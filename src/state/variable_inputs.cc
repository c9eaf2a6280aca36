// The methods of KernelContext that need to know what a variable is.

#include <typeinfo>

#include "kernel/kernel.h"
#include "state/variable.h"

namespace shoal {

Result<VariableCell*> KernelContext::InputVariable(int index) {
  if (VariableCell* variable = inputs_[index].variable) return variable;
  if (node_.types.inputs[index].is_ref) {
    return InvalidArgument("input ", index,
                           " must be a variable, but a value was fed in its place");
  }
  return InputResource<VariableCell>(index);
}

Result<Table*> KernelContext::InputTable(int index) {
  if (inputs_[index].variable != nullptr || node_.types.inputs[index].is_ref) {
    SHOAL_ASSIGN_OR_RETURN(Table * variable, InputVariable(index));
    return variable;
  }
  SHOAL_ASSIGN_OR_RETURN(Resource * resource, ResolveHandle(index));
  // Comparing types is quicker than a cast to a base class.
  if (typeid(*resource) == typeid(VariableCell)) return static_cast<Table*>(resource);
  if (auto* table = dynamic_cast<Table*>(resource)) return table;
  return WrongResourceKind(*resource);
}

}  // namespace shoal
