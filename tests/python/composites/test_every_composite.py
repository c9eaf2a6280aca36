"""No public composite function goes without a case."""

import functools
import inspect

import shoal.v1 as tf
from support.composites import all_cases

HOMES = (
    "shoal._v1.flow.",
    "shoal._v1.nn.",
    "shoal._v1.ops.",
    "shoal._v1.train.clip",
    "shoal._v1.train.decay",
)

# Each adds one op, and tests/python/ops compares those with stock's.
SINGLE_OPS = """
add arg_max arg_min as_string Assert broadcast_dynamic_shape broadcast_to ceil cos ensure_shape
equal erf exp expand_dims expm1 fill floor floor_div greater greater_equal identity_n
invert_permutation is_finite is_inf is_nan less less_equal log log1p logical_and logical_not
logical_or matrix_band_part maximum minimum multiply nn.elu nn.relu nn.relu6 nn.selu nn.softplus
nn.softsign no_op not_equal placeholder placeholder_with_default pow Print realdiv reciprocal
reshape reverse_v2 rint rsqrt scatter_nd segment_prod setdiff1d shape_n sigmoid sign sin slice sqrt
squared_difference stop_gradient strided_slice string_join strings.format strings.regex_full_match
subtract tanh to_bfloat16 to_complex64 truncatediv truncatemod unique unique_with_counts
"""
# tests/python/strings compares these with stock's.
OF_STRINGS = """
decode_base64 encode_base64 fingerprint reduce_join regex_replace sparse.cross sparse.cross_hashed
string_split string_strip string_to_hash_bucket string_to_hash_bucket_fast
string_to_hash_bucket_strong string_to_number strings.length strings.lower strings.split
strings.upper substr
"""
# tests/python/data compares these with stock's.
OF_PYTHON = "numpy_function py_func"
# TensorFlow lacks these. tests/python/growing compares them with single look-ups.
OF_DEEPREC = "nn.group_embedding_lookup nn.group_embedding_lookup_sparse"
# These compute no value from operands. Every case calls `gradients`.
OTHERS = """
assert_type contrib.estimator.clip_gradients_by_norm convert_to_tensor_or_indexed_slices
custom_gradient get_seed gradients group losses.add_loss losses.get_losses
losses.get_regularization_losses no_gradient print set_random_seed sparse_placeholder
"""


def public_functions(module, prefix=""):
    for name in dir(module):
        member = getattr(module, name)
        if inspect.ismodule(member) and member.__name__ == f"{module.__name__}.{name}":
            if name != "raw_ops":
                yield from public_functions(member, f"{prefix}{name}.")
        elif inspect.isfunction(member) and member.__module__.startswith(HOMES):
            yield member, prefix + name


def named(path):
    return functools.reduce(getattr, path.split("."), tf)


def test_every_composite_function_has_a_case():
    paths = [*(case.name for case in all_cases().values()), *SINGLE_OPS.split(), *OTHERS.split()]
    covered = set(map(named, paths + OF_STRINGS.split() + OF_PYTHON.split() + OF_DEEPREC.split()))
    missing = {function: path for function, path in public_functions(tf) if function not in covered}
    assert not missing, " ".join(sorted(missing.values()))
