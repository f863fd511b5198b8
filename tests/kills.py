"""Killing a real job at random moments, for the tests and the benchmark."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

MPIRUN = shutil.which("mpirun", path=Path(sys.executable).parent) or "mpirun"
PATIENCE = 120

CASE = """
nu = 0.1
mesh = {{ x = [-3, 3], y = [-3, 3], cells = 8, simplices = true }}
kernel = {{ formula = "2*r*exp(-r^2/4) - 4*r*exp(-r^2)" }}
initial = {{ formula = "0.02 + 0.1*exp(-(x - 0.5)^2 - y^2/2)" }}
time = {{ end = {end}, snapshots = 41 }}
solver = {{ rtol = 1e-6, petsc_options = {{ ts_adapt_dt_max = 0.05 }} }}
"""


def start(arguments, ranks):
    """Start `meanfield-fem`, with a checkpoint after every step."""
    launcher = [MPIRUN, "-n", str(ranks)] if ranks > 1 else []
    command = [*launcher, sys.executable, "-m", "meanfield_fem", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen([*command, "--checkpoint-every", "0"], text=True, **pipes)


def family(pid):
    """Return a process and its descendants. The launcher puts each rank in a group of its own."""
    listing = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid="], text=True)
    parents = dict(map(int, line.split()) for line in listing.splitlines())
    found = [pid]
    for member in found:
        found += [child for child, parent in parents.items() if parent == member]
    return found


def wait_for_save(job, head):
    """Return once the running job has replaced the file `head`."""

    def stamp():
        with suppress(FileNotFoundError):
            return head.stat().st_mtime_ns

    before, deadline = stamp(), time.monotonic() + PATIENCE
    while stamp() == before:
        assert job.poll() is None, job.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.002)


def kill_at_random(job, head, rng):
    """Send SIGKILL to the whole job, at a random point of a random one of its first steps."""
    members = [job.pid]
    try:
        wait_for_save(job, head)
        members = family(job.pid)
        for _ in range(rng.integers(1, 4)):
            began = time.monotonic()
            wait_for_save(job, head)
        time.sleep(rng.uniform(0, min(time.monotonic() - began, 0.1)))
        assert job.poll() is None, "the job ended before it could be killed"
    finally:
        for pid in members[::-1] if job.poll() is None else ():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        job.communicate()


def finish(job):
    """Return the job's exit status and its log."""
    try:
        log = job.communicate(timeout=PATIENCE)[0]
    finally:
        job.kill()
    return job.returncode, log


def difference(first, second):
    """Return the largest difference between two folders' densities, relative to the peak."""
    import meanfield_fem as mf

    points = np.random.default_rng(0).uniform(-3, 3, (2000, 2))
    u, v = (mf.read(folder / "density.h5").evaluate(points) for folder in (first, second))
    return np.abs(u - v).max() / u.max()
