"""What tasks say of their backups."""

import json
import time

from shoal._cli import _admin


def backups_of(addresses):
    """None for a task that does not answer."""
    answers = _admin.ask([("", address) for address in addresses], 2)
    return [None if each.failure else json.loads(each.answer)["backup"] for each in answers]


def wait_until_protected(addresses):
    """Each task's backup then has all that the task has."""
    deadline = time.monotonic() + 60
    while True:
        found = backups_of(addresses)
        if all(x and x["state"] == "protected" and x["seconds_behind"] == 0 for x in found):
            return
        assert time.monotonic() < deadline, found
        time.sleep(0.01)
