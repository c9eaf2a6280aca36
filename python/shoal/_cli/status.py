"""Show what each task of a running cluster holds, and what its steps wait for."""

import argparse
import json
from typing import Any

from shoal._cli import _admin
from shoal._v1.platform.terminal import print_error


def _describe(request: Any) -> dict[str, Any]:
    row = {"task": request.task, "address": request.address}
    if request.failure:
        health = "stock" if request.is_stock else "unreachable"
        return {**row, "health": health, "error": request.failure}
    report = json.loads(request.answer)
    del report["cluster"]
    return {**row, "health": "ok", "link": request.link, **report}


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="shoal status", description=__doc__)
    _admin.add_flags(parser)
    parser.add_argument("--json", action="store_true", help="print a list with an object per task")
    arguments = parser.parse_args(argv)

    (first,) = _admin.ask([("", arguments.address)], arguments.timeout)
    if first.failure:
        print_error(f"shoal status: {first.address}: {first.failure}")
        return 1
    requests = _admin.ask(_admin.cluster_of(first), arguments.timeout)
    rows = [_describe(request) for request in requests]
    if arguments.json:
        print(json.dumps(rows, indent=2))
    else:
        # Here, so that `shoal --help` does not load rich.
        from shoal._cli import _status_table

        _status_table.show(rows)
    return 1 if any(row["health"] == "unreachable" for row in rows) else 0
