"""The usual ops for a loader to run once it has restored the variables."""

from shoal._v1.framework.context import control_dependencies
from shoal._v1.framework.tensor import Operation
from shoal._v1.ops import checks
from shoal._v1.variables import listing
from shoal._v1.variables.partitioned import all_parts


def main_op() -> Operation:
    """Initialises the tables, the local variables, and the global ones that have no value.

    TensorFlow's initialises all of the latter, and so undoes the restore.
    """
    kept = [v.assign(v.initialized_value()) for v in all_parts(listing.global_variables())]
    return checks.group(kept, listing.local_variables_initializer(), listing.tables_initializer())


def main_op_with_restore(restore_op_name: Operation) -> Operation:
    """Runs both `main_op` and the op that is given."""
    with control_dependencies([main_op()]):
        return checks.group(restore_op_name)
