"""Tests that run only when they are asked for, the signals that all of them start with, and the
check that a whole run has run every op."""

import signal

import pytest

from shoal import _core

# What each process that runs tests reports at its end.
IDLE_OPS = []


def pytest_addoption(parser):
    parser.addoption(
        "--stock-ps",
        action="store_true",
        help="also run the acceptance programs with stock parameter servers and Shoal's workers",
    )
    parser.addoption(
        "--tensorflow-1",
        metavar="PYTHON",
        help="also run the tests of TensorFlow 1.14, which this interpreter has",
    )
    parser.addoption("--draws", type=int, default=5, help="random calls of each composite function")
    parser.addoption("--draw-seed", type=int, default=0, help="the seed of those calls")


def pytest_configure(config):
    # `&` in a script and `nohup` ignore these, and the programs under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    config.addinivalue_line("markers", "stock_ps: runs only with --stock-ps")
    config.addinivalue_line("markers", "tensorflow_1: runs only with --tensorflow-1=PYTHON")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    unwanted = [name for name in ("stock_ps", "tensorflow_1") if not config.getoption(name)]
    left_out = {item for item in items if any(map(item.get_closest_marker, unwanted))}
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    IDLE_OPS.append(getattr(node, "workeroutput", {}).get("idle_ops", []))


def pytest_sessionfinish(session, exitstatus):
    config, idle = session.config, _core.ops_that_have_not_run()
    if hasattr(config, "workeroutput"):
        config.workeroutput["idle_ops"] = idle
        return
    is_whole = config.args_source == pytest.Config.ArgsSource.TESTPATHS and not any(
        map(config.getoption, ["keyword", "markexpr", "collectonly", "deselect", "lf"])
    )
    never_ran = sorted(set(idle).intersection(*IDLE_OPS))
    if is_whole and never_ran and exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        print(f"\nNo test ran these ops in its own process: {', '.join(never_ran)}")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
