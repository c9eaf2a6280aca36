"""tf.contrib.framework."""

from shoal import _face
from shoal._v1.contrib.arg_scope import add_arg_scope, arg_scope, has_arg_scope
from shoal._v1.contrib.weights import model_variable
from shoal._v1.train.step import (
    assert_global_step,
    create_global_step,
    get_global_step,
    get_or_create_global_step,
)

__getattr__ = _face.resolver(
    __name__,
    {
        "shoal._v1.internals.decorators": "deprecated deprecated_arg_values deprecated_args",
        "shoal._v1.internals.graph_helpers": "get_name_scope smart_cond smart_constant_value",
        "shoal._v1.internals.variable_lists": """
            assign_from_checkpoint_fn filter_variables get_local_variables get_model_variables
            get_trainable_variables get_variables get_variables_by_name get_variables_by_suffix
            get_variables_to_restore
        """,
        "shoal.v1": "convert_to_tensor_or_sparse_tensor is_tensor nest",
        "shoal.v1.train": "init_from_checkpoint list_variables load_checkpoint load_variable",
    },
)
