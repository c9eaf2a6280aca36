"""What runs in a task's tmux window."""

import contextlib
import os
import sys
import time
from pathlib import Path

from shoal.launch._agent.files import POLL_SECONDS, Tail, hold_lock, read_json
from shoal.launch._agent.keeper import Keeper, Order


def _show(data: bytes) -> None:
    with contextlib.suppress(OSError):  # The window may have been closed.
        os.write(sys.stdout.fileno(), data)


def _keep_on_screen(keeper: Keeper, run: Path, title: str, order: Order) -> None:
    tails = [Tail(run / "stdout"), Tail(run / "stderr")]

    def echo() -> None:
        for tail in tails:
            for chunk in tail.chunks():
                _show(chunk)

    _show(os.fsencode(f"$ {title}\n"))
    keeper.keep(run, order, echo)
    echo()


def console(folder: str) -> None:
    """The program of a task's window, which runs and shows the task's orders one after another."""
    task = Path(folder)
    keeper = Keeper(task)
    with hold_lock(task):
        try:
            number = 0
            while not keeper.must_stop():
                run = task / str(number)
                if (request := read_json(run / "order.json")) is None:
                    time.sleep(POLL_SECONDS)
                    keeper.reap()
                    continue
                (run / "order.json").unlink()  # It holds the user's environment.
                _keep_on_screen(keeper, run, request["title"], Order(**request["order"]))
                number += 1
        finally:
            keeper.end_descendants()
