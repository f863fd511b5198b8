"""Learning from trajectories on one core: beside NumPy, beside a peer, and at scale.

python benchmarks/trajectories.py [assembly] [peer] [scaling] [memory]

The peer is StochasticForceInference. SFI_PYTHON names an interpreter that has it, if this one
does not.
"""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from functools import cache, partial
from pathlib import Path

import numpy as np
from _timing import best, cases
from scipy.interpolate import BSpline
from scipy.spatial.distance import pdist
from threadpoolctl import threadpool_limits

import meanfield_fem as mf

NU, STEP = 0.005, 0.01
SIZES = [(100, 1000), (1000, 100)]


def swarm(r):
    return r * (np.exp(-(r**2) / 8) - 3 * np.exp(-(r**2)))


@cache
def observed(count, frames):
    """Return the swarm's paths, and distances with their probabilities under ρ."""
    start = np.random.default_rng(0).uniform(-2, 2, (1, count, 2))
    paths = mf.simulate(swarm, start, STEP * np.arange(frames), nu=NU, seed=0)
    r = np.concatenate([pdist(x) for x in paths.positions[0, :: frames // 20]])
    counts, edges = np.histogram(r, 1000)
    return paths, (edges[1:] + edges[:-1]) / 2, counts / r.size


def baseline(x, basis):
    """Per frame: all pair differences, SciPy's spline values, and one batched product."""
    splines = BSpline(basis.knots, np.eye(basis.size), basis.degree)
    A, b = 0, 0
    for now, move in zip(x, np.diff(x, axis=0), strict=False):
        offsets = now[None] - now[:, None]
        r = np.sqrt(np.einsum("ijd,ijd->ij", offsets, offsets))
        units = offsets * ((r <= basis.reach) / np.maximum(r, 1e-300))[..., None]
        F = (units.swapaxes(1, 2) @ splines(r)).reshape(-1, basis.size) / len(now)
        A, b = A + F.T @ F, b + move.ravel() @ F / STEP
    rows = (len(x) - 1) * x.shape[1]
    return A / rows, b / rows


def assembly():
    for count, frames in SIZES:
        paths, r, _ = observed(count, frames)
        basis = mf.BSplines(r[-1], 30)
        (A, _), slow = best(partial(baseline, paths.positions[0], basis), 3 if count < 500 else 1)
        equations, fast = best(partial(mf.assemble, paths, basis, nu=NU), 5)
        gap = np.linalg.norm(A - equations.A) / np.linalg.norm(A)
        print(
            f"{count} × {frames}: baseline {slow:.2f} s (its A differs by {gap:.0e}); "
            f"assembly {fast:.3f} s, {slow / fast:.0f}× faster"
        )


def peer():
    python = os.environ.get("SFI_PYTHON", sys.executable)
    if subprocess.run([python, "-c", "import SFI"], capture_output=True).returncode:
        print(f"Skipped: {python} lacks StochasticForceInference. Set SFI_PYTHON.")
        return
    for count, frames in SIZES:
        paths, r, weights = observed(count, frames)
        fit, ours = best(partial(mf.learn, mf.Trajectories(paths.positions, paths.times)))
        error = cases.relative_error(fit.kernel, swarm, r, weights)
        print(f"{count} × {frames}: learn {ours:.2f} s, error {error:.1%}")
        with tempfile.TemporaryDirectory() as folder:
            given, found = Path(folder, "paths.npz"), Path(folder, "fits.npz")
            np.savez(given, x=paths.positions[0], step=STEP, r=r)
            subprocess.run([python, Path(__file__).with_name("_sfi.py"), given, found], check=True)
            fits = dict(np.load(found))
        errors = [
            cases.relative_error(lambda _, k=k: k, swarm, r, weights) for k in fits["kernels"]
        ]
        for title, k in [
            ("most accurate", np.nanargmin(errors)),
            ("fastest", fits["seconds"].argmin()),
        ]:
            print(
                f"  the peer's {title} of {len(errors)} settings ({fits['names'][k]}): "
                f"{fits['seconds'][k]:.1f} s, {fits['seconds'][k] / ours:.0f}× as long, "
                f"error {errors[k]:.1%}"
            )


def diffusing(x):
    """Fill x[time, particle, 2] with a free gas of unit density, and return it in its box."""
    rng, side = np.random.default_rng(0), np.sqrt(x.shape[1])
    x[0] = rng.uniform(0, side, x.shape[1:])
    for t in range(1, len(x)):
        x[t] = x[t - 1] + rng.normal(0, np.sqrt(2 * NU * STEP), x.shape[1:])
    return mf.Trajectories(x, STEP * np.arange(len(x)), box=[side, side])


def scaling():
    for count in 10 ** np.arange(3, 7):
        paths = diffusing(np.empty((5, count, 2)))
        _, seconds = best(partial(mf.assemble, paths, mf.BSplines(2.5, 30), nu=NU), 2)
        each = 1e6 * seconds / (4 * count)
        print(f"N = {count:,}: {seconds:.3f} s, {each:.2f} µs a particle and step")


def memory():
    with tempfile.TemporaryDirectory() as folder:
        for frames in (1000, 10_000, 100_000):
            x = np.lib.format.open_memmap(
                Path(folder, f"{frames}.npy"), "w+", float, (frames, 100, 2)
            )
            work = partial(mf.assemble, diffusing(x), mf.BSplines(2.5, 30), nu=NU)
            work()  # compiles
            tracemalloc.start()
            work()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print(f"{frames:,} frames, {x.nbytes / 1e6:.0f} MB mapped: {peak / 1e6:.1f} MB at peak")


if __name__ == "__main__":
    os.environ["NUMBA_NUM_THREADS"] = "1"
    if hasattr(os, "sched_setaffinity"):  # JAX takes every core that it may use
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    parts = {part.__name__: part for part in (assembly, peer, scaling, memory)}
    with threadpool_limits(1):
        for name in sys.argv[1:] or parts:
            parts[name]()
