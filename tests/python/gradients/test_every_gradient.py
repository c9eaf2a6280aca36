"""Runs the CASES of every cases_*.py in this folder, which together must cover each gradient."""

import runpy
from pathlib import Path

import pytest

from shoal import _core
from support.finite_differences import check_case

CASES = [
    case
    for path in sorted(Path(__file__).parent.glob("cases_*.py"))
    for case in runpy.run_path(str(path))["CASES"]
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(case.ops))
def test_gradient_matches_finite_differences(case):
    check_case(case)


def test_every_gradient_has_a_case():
    # Its gradient is an error, which test_gradients.py expects.
    checked = {"PreventGradient"}.union(*(case.ops for case in CASES))
    assert sorted(set(_core.differentiable_ops()) - checked) == []
