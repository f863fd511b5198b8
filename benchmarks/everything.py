"""Every feature through Python, the command line and mpirun, at its usual size and ten times that.

python benchmarks/everything.py [--seed N] [start-up] [FEATURE...]

Inputs are drawn afresh unless a seed is given. Python's times are CPU times after warm-up, those of
the command line the CPU time of the whole process, and those of mpirun, on two ranks, elapsed times
after warm-up. Memory is the peak resident size of the largest process. The shares of the large
Python run are sampled by Linux's `perf`, and left out without it.
"""

import argparse
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

# Named here, since a child's peak memory counts whatever this process has imported.
FEATURES = [
    "forward",
    "simulate",
    "clean",
    "noisy",
    "plane",
    "mesh",
    "trajectories",
    "samples",
    "draws",
    "operators",
    "reading",
]
SCALES = ["1", "10"]
# The libraries that do each kind of work. Numba's loops lie in memory that no file backs.
LIBRARIES = {
    "FFT": "fft|ducc",
    "BLAS, LAPACK": "blas|lapack",
    "Sparse": "petsc|mumps|superlu|umfpack|cholmod|hypre|sparsetools",
    "Compiled loops": r"perf-\d+\.map|\[JIT\]|^anon",
    "NumPy's array loops": "multiarray_umath",
}
PERF = ["perf", "record", "-q", "-N", "-e", "cpu-clock", "-F", "499", "-k", "monotonic", "-o"]


def process(*command):
    """Return the CPU time of a whole process, and its peak memory in MB."""
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(map(str, command))} failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def job(launcher, name, folder, seed, scales=SCALES):
    """Return a feature's figures at each scale."""
    script = Path(__file__).with_name("_features.py")
    command = [*launcher, sys.executable, script, name, folder, str(seed), *scales]
    return [json.loads(line) for line in subprocess.check_output(command, timeout=600).splitlines()]


def command_line(arguments, folder):
    output = [] if arguments[0] == "inspect" else ["--out", folder / "out", "--force", "--quiet"]
    return process("meanfield-fem", *arguments, *output)


def can_sample(record):
    return shutil.which("perf") and not subprocess.run([*PERF, record, "true"]).returncode


def shares(record, window):
    """Return the share of the samples within a window of time that fell in each kind of library."""
    span = "{:.6f},{:.6f}".format(*window)
    command = ["perf", "script", "-i", record, "-F", "ip,dso", "--time", span]
    lines = subprocess.check_output(command, text=True).splitlines()
    files = [line.partition("(")[2].rpartition("/")[2] for line in lines]
    kinds = Counter(
        next((kind for kind, names in LIBRARIES.items() if re.search(names, file)), None)
        for file in files
    )
    return [kinds[kind] / max(len(files), 1) for kind in LIBRARIES]


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def heading(*cells):
    row(*cells)
    print("|---" * len(cells) + "|")


def pair(runs):
    if not runs:
        return ""
    (small, light), (large, heavy) = runs
    return f"{small:.2f} → {large:.2f} s, {light:.0f} → {heavy:.0f} MB"


def features(names, folder, seed):
    record, sampled = folder / "perf.data", {}
    launcher = [*PERF, record] if can_sample(record) else []
    heading("Feature", "Python", "Ratio (goal: 13)", "Command line", "`mpirun -n 2`")
    for name in names:
        small, large = serial = job(launcher, name, folder / name, seed)
        if launcher:
            sampled[name] = shares(record, large["window"])
        commands = [command_line(run["command"], folder / name) for run in serial if run["command"]]
        ranks = job(["mpirun", "-n", "2"], name, folder / name, seed)
        row(
            name,
            pair([(run["cpu"], run["megabytes"]) for run in serial]),
            f"{large['unit'] / small['unit']:.1f}",
            pair(commands),
            pair([(run["window"][1] - run["window"][0], run["megabytes"]) for run in ranks]),
        )
    if not sampled:
        print("\nSkipped the shares of time: perf is missing, or may not sample here.")
        return
    print()
    heading("Feature", *LIBRARIES, "The rest")
    for name, parts in sampled.items():
        row(name, *(f"{part:.0%}" for part in [*parts, 1 - sum(parts)]))


def start_up(folder, seed):
    def least(work, *arguments):
        return min(work(*arguments)[0] for _ in range(3))

    ours = least(process, "meanfield-fem", "--help")
    bare = least(process, sys.executable, "-c", "import numpy")
    print(f"--help: {ours:.3f} s, {ours / bare:.2f}× importing NumPy, {bare:.3f} s (goal: 2×)")
    (fit,) = job([], "clean", folder, seed, ["1"])
    ours = least(command_line, fit["command"], folder)
    bare = least(process, sys.executable, "-c", "import scipy.signal, matplotlib.pyplot, h5py")
    print(
        f"learn: {ours:.2f} s, of which {fit['cpu']:.2f} s compute. The rest is "
        f"{(ours - fit['cpu']) / bare:.2f}× importing scipy.signal, matplotlib.pyplot and h5py, "
        f"{bare:.2f} s (goal: 2×)\n"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", choices=["start-up", *FEATURES])
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    options = parser.parse_args()
    parts = options.parts or ["start-up", *FEATURES]
    print(f"Seed {options.seed}\n")
    with tempfile.TemporaryDirectory() as scratch:
        if "start-up" in parts:
            start_up(Path(scratch), options.seed)
        if chosen := [part for part in parts if part in FEATURES]:
            features(chosen, Path(scratch), options.seed)
