"""Progress on standard error: bars on a terminal, and plain lines in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ..core.types import Progress, silent
from ..parallel import Comm


@contextmanager
def showing_progress(comm: Comm, quiet: bool) -> Iterator[Progress]:
    """Yield a callback that shows rank 0's progress."""
    if quiet or comm.rank > 0:
        yield silent
    elif sys.stderr.isatty():
        with _bars() as progress:
            yield progress
    else:
        yield _lines()


@contextmanager
def _bars() -> Iterator[Progress]:
    from rich import console, markup, progress

    tasks: dict[str, progress.TaskID] = {}
    with progress.Progress(console=console.Console(stderr=True), transient=True) as bars:

        def update(stage: str, fraction: float) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(markup.escape(stage), total=1.0)
            bars.update(tasks[stage], completed=fraction)

        yield update


def _lines() -> Progress:
    """Print when a stage starts and ends, and between at most once in five seconds."""
    start = time.monotonic()
    printed: dict[str, tuple[float, int]] = {}

    def update(stage: str, fraction: float) -> None:
        now, percent = time.monotonic() - start, int(100 * fraction)
        then, before = printed.get(stage, (-float("inf"), -1))
        if percent != before and (percent == 100 or now - then >= 5):
            printed[stage] = now, percent
            print(f"[{now:6.1f} s] {stage}: {percent}%", file=sys.stderr, flush=True)

    return update
