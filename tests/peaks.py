"""The memory that a call takes."""

import tracemalloc


def peak(work):
    """Return the most bytes that `work` holds at once on this rank, in NumPy and Python."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
