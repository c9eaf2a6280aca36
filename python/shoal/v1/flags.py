"""tf.flags: absl's flags, which parse themselves on first use."""

from shoal import _face
from shoal._v1.platform.flags import (
    FLAGS,
    DEFINE_bool,
    DEFINE_boolean,
    DEFINE_float,
    DEFINE_integer,
    DEFINE_string,
)

__getattr__ = _face.resolver(
    __name__,
    {
        "absl.flags": """
            DEFINE DEFINE_alias DEFINE_enum DEFINE_flag DEFINE_list DEFINE_multi DEFINE_multi_enum
            DEFINE_multi_float DEFINE_multi_integer DEFINE_multi_string DEFINE_spaceseplist
            DuplicateFlagError Error Flag FlagValues IllegalFlagValueError UnrecognizedFlagError
            ValidationError adopt_module_key_flags declare_key_flag mark_flag_as_required
            mark_flags_as_mutual_exclusive mark_flags_as_required multi_flags_validator
            register_multi_flags_validator register_validator validator
        """,
    },
)
