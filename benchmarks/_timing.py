"""What the benchmarks share: the known cases, and a clock."""

import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import cases


def best(work, repeats=3):
    """Return the result of `work`, and its shortest CPU time in seconds."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return result, min(times)


def data_file(name):
    """Return the path of a reference file, or end the benchmark, saying why."""
    if not (path := cases.DATA / name).exists():
        print(f"Skipped: {path} is missing. Set MEANFIELD_FEM_DATA.")
        sys.exit()
    return path
