"""Importing this gives Numba a folder for compiled code, if it would otherwise find none.

Numba refuses to start without one, and a cluster's nodes may mount both the installation and the
home folder read-only.
"""

import atexit
import os
import sys
from pathlib import Path


def _writable(path: Path) -> bool:
    """Can this folder be written to, or made?"""
    nearest = next(place for place in (path, *path.parents) if os.access(place, os.F_OK))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def _provide() -> None:
    # Unlike Path's, this expanduser does not raise for a user without a home.
    own = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    places = Path(__file__).parent, os.environ.get("NUMBA_CACHE_DIR"), own
    if any(place and _writable(Path(place).absolute()) for place in places):
        return
    import shutil
    import tempfile

    # A new, private folder, since Numba runs whatever it finds there.
    folder = os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(prefix="meanfield-fem-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    if numba := sys.modules.get("numba"):
        numba.config.reload_config()


_provide()
