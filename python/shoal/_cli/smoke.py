"""Check every task of a cluster, and measure the link to it."""

import argparse

from shoal._cli import _clusters
from shoal._v1.platform.terminal import print_error

_LOCAL_TASKS = (("ps", 0), ("worker", 0), ("worker", 1))


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="shoal smoke",
        description=__doc__,
        epilog="Without --cluster it checks the cluster in TF_CONFIG or, if that is not set, "
        "three local processes of its own.",
    )
    _clusters.add_flags(parser)
    arguments = parser.parse_args(argv)
    # Here, so that `shoal --help` loads neither the graph builder nor rich.
    import shoal.v1 as tf
    from shoal._cli import _smoke_probe, _smoke_table

    try:
        with _clusters.given_or_local(arguments.cluster, _LOCAL_TASKS) as jobs:
            reports = _smoke_probe.probe_cluster(jobs, arguments.timeout)
    except (ValueError, OSError, tf.errors.OpError) as error:
        print_error(f"shoal smoke: {error}")
        return 1 if isinstance(error, OSError) else 2
    _smoke_table.show(reports)
    return 1 if any(report.failure for report in reports) else 0
