"""Each composite function against stock, on seeded random calls.

To run it at length: scripts/test tests/python/composites --draws=200 --draw-seed=1
"""

import pickle

import numpy as np
import pytest

import shoal.v1 as tf
from support.composites import ROOT, all_cases
from support.observation import Operand, map_leaves, observe
from support.oracle import OracleDied

CASES = all_cases()
EXACT = ("kinds", "types", "variables", "gradient_kinds")
NUMERIC = ("values", "variable_values", "gradients", "second_gradients")
BUILD_ERRORS = ("AttributeError", "IndexError", "TypeError", "ValueError")
# How stock says that it has no float16 kernel, or that it mixes float32 constants in.
NO_HALVES = (
    "No OpKernel",
    "not in list of allowed values",
    "Could not find device",
    "float16 that does not match type float32",
)


def observe_pickled(tf, root, request):
    import pickle
    import sys

    if root not in sys.path:
        sys.path.append(root)
    from support.observation import observe

    return observe(tf, *pickle.loads(request))


def on_stock(oracle, call, order):
    request = pickle.dumps((call.source, call.arguments, order))
    try:
        return oracle.run(observe_pickled, str(ROOT), request)
    except OracleDied:
        oracle.restart()
        return {"raises": "the process was aborted"}


def corrected(theirs, case, call):
    """Stock's observation, with NumPy's entries where stock is known to be wrong."""
    values = call.values()
    for fault in case.faults:
        if not fault.applies(values):
            continue
        with np.errstate(all="ignore"):
            right = fault.right(values)
        right = {
            k: x(theirs[k]) if callable(x) else x
            for k, x in right.items()
            if k in theirs or not callable(x)
        }
        if "raises" in right or (right and "raises" in theirs):
            theirs = {}
        for key, entry in right.items():
            if isinstance(entry, list) and isinstance(theirs.get(key), list):
                pairs = zip(entry, theirs[key], strict=True)
                entry = [old if new is None else new for new, old in pairs]
            theirs = {**theirs, key: entry}
    return theirs


def has_halves(call):
    found = []
    map_leaves(lambda x: found.append(x.value if isinstance(x, Operand) else x), call.arguments)
    return any(x is np.float16 or getattr(x, "dtype", None) == np.float16 for x in found)


def are_close(ours, theirs, tolerance):
    """Rounding errors are in proportion to the largest element, or to the operands, near 1."""
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if ours.shape != theirs.shape:
        return False
    if theirs.dtype.kind not in "fc":
        return np.array_equal(ours, theirs)
    ours, theirs = (x.astype(np.result_type(x, np.float64)) for x in (ours, theirs))
    scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0.25)
    return np.allclose(ours, theirs, rtol=0, atol=tolerance * scale, equal_nan=True)


def numbers_agree(ours, theirs, tolerance):
    """Either is a list of arrays, or the error that stopped it. Shoal may have more gradients."""
    if isinstance(theirs, str):
        return True
    return (
        isinstance(ours, list)
        and len(ours) == len(theirs)
        and all(b is None or are_close(a, b, tolerance) for a, b in zip(ours, theirs, strict=True))
    )


def knows_as_much(ours, theirs):
    if theirs is None:
        return True
    return (
        ours is not None
        and len(ours) == len(theirs)
        and all(b in (None, a) for a, b in zip(ours, theirs, strict=True))
    )


def differences(case, call, oracle):
    """Yields the name of each thing that differs, with Shoal's and the expected version."""
    with tf.Graph().as_default():
        ours = observe(tf, call.source, call.arguments, case.order)
    theirs = corrected(on_stock(oracle, call, case.order), case, call)
    halves = has_halves(call)

    def in_float32():
        return corrected(on_stock(oracle, call.widened(), case.order), case, call.widened())

    if halves and "raises" not in ours and any(x in str(theirs.get("raises")) for x in NO_HALVES):
        theirs = {key: x for key, x in in_float32().items() if key not in ("types", "variables")}
    if "raises" not in ours and str(theirs.get("raises")).startswith(BUILD_ERRORS):
        # Shoal may need to know less than stock does, if it gives what stock gives knowing all.
        call = call.with_known_shapes()
        theirs = corrected(on_stock(oracle, call, case.order), case, call)
        theirs.pop("static_shapes", None)
    if "raises" in ours or "raises" in theirs:
        if ("raises" in ours) != ("raises" in theirs):
            yield "raises", ours.get("raises", ours.get("values")), theirs.get("raises", theirs)
        return
    for key in EXACT:
        if key in theirs and ours.get(key) != theirs[key]:
            yield key, ours.get(key, ours.get("gradients")), theirs[key]
    for i, (shape, value) in enumerate(zip(ours["static_shapes"], ours["values"], strict=True)):
        if not knows_as_much(np.shape(value), shape):
            yield f"static shape {i}, against the value's", shape, np.shape(value)
    pairs = zip(ours["static_shapes"], theirs.get("static_shapes", ()), strict=False)
    if not all(knows_as_much(*pair) for pair in pairs):
        yield "static shapes", ours["static_shapes"], theirs["static_shapes"]
    tolerance = 1e-2 if halves else 1e-4
    for key in NUMERIC:
        if key not in theirs or numbers_agree(ours.get(key), theirs[key], tolerance):
            continue
        # Stock rounds to float16 after every op, so Shoal may be nearer to the truth.
        finer = in_float32().get(key) if halves else None
        if not (isinstance(finer, list) and numbers_agree(ours.get(key), finer, tolerance)):
            yield key, ours.get(key), theirs[key]


@pytest.mark.parametrize("key", CASES)
def test_a_composite_function_does_as_stock_does(key, request):
    case = CASES[key]
    oracle = request.getfixturevalue({"current": "stock", "2.15": "stock_2_15"}[case.release])
    draws, seed = (request.config.getoption(name) for name in ("draws", "draw_seed"))
    reports = []
    for index in range(draws):
        call = case.call(seed, index)
        assert f"tf.{case.name}" in call.source
        if found := list(differences(case, call, oracle)):
            lines = [
                f"{what}:\n  Shoal: {ours}\n  wanted: {theirs}" for what, ours, theirs in found
            ]
            reports.append("\n".join([f"Draw {index}: {call}", *lines]))
    if reports:
        shortest = "\n\n".join(sorted(reports, key=len)[:3])
        pytest.fail(f"{len(reports)} of {draws} calls differ.\n\n{shortest}", pytrace=False)
