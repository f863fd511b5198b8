"""Refusing, before it starts, what cannot fit in memory."""

import os
import resource
from pathlib import Path

from .errors import InputError

# Batch systems and containers cap a job through its control group.
_CAPS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory() -> int:
    """Return the bytes that this process may use: the machine's, or less where it is capped."""
    caps = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min(limit for limit in (_machine(), *caps) if limit > 0)


def require_memory(size: float, what: str, remedy: str, sharers: int = 1) -> None:
    """Raise InputError if `what` needs more bytes than this process may use. Not collective.

    So many `sharers` on this machine need as much.
    """
    if size > 2**26 and size > (allowed := min(memory(), _machine() / sharers)):
        raise InputError(
            f"{what} needs about {size / 1e9:,.1f} GB of memory, but {allowed / 1e9:,.1f} GB are "
            f"there. {remedy}"
        )


def _machine() -> int:
    """Return the bytes that all the job's processes on this machine may use together."""
    caps = [path.read_text().strip() for path in map(Path, _CAPS) if path.exists()]
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min(limit for limit in (physical, *(int(c) for c in caps if c.isdigit())) if limit > 0)
