"""Time, bytes sent and memory per rank, on 1 to 8 ranks. Linux only.

    python benchmarks/scaling.py [--ranks 1 2 4 8] [--size 1] [--repeats 1] [--cases grid ...]
    python benchmarks/scaling.py --million    # solve and learn a 3D problem of 10⁶ unknowns

Times mean something only while there are as many idle cores as ranks. Each job does its work twice:
on a virtual machine the first time may pay seconds a GB for fresh memory, whatever the ranks.
On two cores, the default of 1, 2 and 4 ranks takes about two minutes, and 8 ranks as long again.
"""

import argparse
import ctypes
import gc
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from math import prod
from pathlib import Path

import dolfinx
import h5py
import numpy as np
from mpi4py import MPI
from petsc4py import PETSc

import meanfield_fem as mf
from meanfield_fem import parallel
from meanfield_fem.convolution.slabs import Slabs, overlap

NU, TIMES = 0.1, np.linspace(0, 1, 21)
WORLD = MPI.COMM_WORLD


class Traffic:
    """Counts the bytes that this rank sends in the package's sums and exchanges of slabs."""

    def __init__(self):
        self.sent, total, move = 0.0, parallel.total, Slabs._move

        def counted_total(values, comm):  # a reduce-scatter, then a gather
            self.sent += 2 * np.asarray(values).nbytes * (1 - 1 / comm.size)
            return total(values, comm)

        def counted_move(slabs, values, held, wanted, out=None):
            mine, others = held[slabs.comm.rank], list(wanted)
            del others[slabs.comm.rank]
            nodes = sum(prod(map(len, overlap(mine, box))) for box in others)
            self.sent += values.nbytes * nodes / max(prod(map(len, mine)), 1)
            return move(slabs, values, held, wanted, out)

        Slabs._move = counted_move
        for name, module in list(sys.modules.items()):
            if name.startswith("meanfield_fem.") and vars(module).get("total") is total:
                module.total = counted_total


def kernel(r):
    return 2 * r * np.exp(-(r**2) / 2)


def gaussian(x, t=0.0):
    """The solution for φ = r."""
    u = 1.0
    for coordinate, start in zip(x, (0.5, 0.35, 0.25), strict=False):
        variance = NU + (start - NU) * np.exp(-2 * t)
        u = u * np.exp(-(coordinate**2) / (2 * variance)) / np.sqrt(2 * np.pi * variance)
    return u


def square(cells):
    return dolfinx.mesh.create_rectangle(WORLD, [[-4, -4], [4, 4]], [round(cells)] * 2)


# Each case prepares its input, and returns the work, whose result must not depend on the ranks.
def forward(size, _, rtol=1e-4, end=0.05):
    """About four steps, so that setting up takes much of the time."""
    mesh = square(128 * size**0.5)

    def work():
        solver = mf.ForwardSolver(mesh, kernel, NU, rtol=rtol)
        return solver.solve(lambda x: gaussian(x[:2]), [0, end]).evaluate([[0.1, 0.2], [1, 0.5]])

    return work


def longer(size, folder):
    """About twenty steps, at the default tolerance."""
    return forward(size, folder, 1e-6, 0.3)


def grid(size, folder):
    x, path = np.linspace(-4, 4, round(256 * size**0.5)), Path(folder) / f"{size}.h5"
    if WORLD.rank == 0 and not path.exists():
        with h5py.File(path, "w") as file:
            file["u"] = [gaussian([x[:, None], x], t) for t in TIMES]
    WORLD.barrier()
    data = mf.GridDensity(h5py.File(path, locking=False)["u"], [x, x], TIMES)
    return lambda: mf.assemble(data, mf.BSplines(6, 32), NU).A


def mesh(size, _):
    space = dolfinx.fem.functionspace(square(100 * size**0.5), ("Lagrange", 2))
    x = space.tabulate_dof_coordinates().T[:2]
    data = mf.MeshDensity(space, [gaussian(x, t) for t in TIMES], TIMES)
    return lambda: mf.assemble(data, mf.BSplines(6, 16), NU).A


def trajectories(size, _):
    steps = np.random.default_rng(0).normal(0, 0.1, (8, 41, round(400 * size**0.5), 2))
    steps[:, 0] *= 10
    data = mf.Trajectories(steps.cumsum(axis=1), np.linspace(0, 1, 41))
    return lambda: mf.assemble(data, mf.BSplines(6, 32), 0.2).A


CASES = {case.__name__: case for case in (forward, longer, grid, mesh, trajectories)}


def resident(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def timed(work):
    WORLD.barrier()
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def measure(name, size, folder, traffic):
    """Return the most seconds (first, again) and bytes (sent, held) of any rank, and the result."""
    CASES[name](0.01, folder)()  # imports and compiles
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, work = resident("VmRSS"), CASES[name](size, folder)
    traffic.sent = 0.0
    with PETSc.Log.Event(name) as event:
        result, first = timed(work)
    sent, held = traffic.sent + event.getPerfInfo()["messageLength"], resident("VmHWM") - before
    figures = WORLD.allgather([first, timed(work)[1], sent, held])
    return [*np.max(figures, axis=0), result.ravel().tolist()]


def million():
    box = dolfinx.mesh.create_box(WORLD, [[-3] * 3, [3] * 3], [50] * 3)
    start = time.perf_counter()
    density = mf.ForwardSolver(box, kernel, NU, rtol=1e-3).solve(gaussian, np.linspace(0, 0.2, 7))
    gc.collect()
    solved = time.perf_counter()
    fit = mf.learn(density, method="probabilistic")
    r = np.linspace(0, 8, 800)
    rho = fit.estimate.kernel.exploration(r)
    error = np.sqrt(rho @ (fit.kernel(r) - kernel(r)) ** 2 / (rho @ kernel(r) ** 2))
    if WORLD.rank == 0:
        print(f"{density.space.dofmap.index_map.size_global:,} unknowns: solved in")
        print(f"{solved - start:.0f} s, learned in {time.perf_counter() - solved:.0f} s, with")
        print(f"error {error:.2%} and a peak of {resident('VmHWM') / 1e9:.1f} GB. {fit.verdict}")


def launch(ranks, folder):
    command = ["mpirun", "-n", str(ranks), sys.executable, __file__, *sys.argv[1:]]
    output = subprocess.check_output(
        [*command, "--worker", folder],
        env=os.environ | {"OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1"},
    )
    return json.loads(output.splitlines()[0])  # PETSc may add remarks as it ends


def compare(options):
    # The counts of ranks take turns, so that a slow spell of the machine falls on them all.
    with tempfile.TemporaryDirectory() as folder:
        rounds = [{n: launch(n, folder) for n in options.ranks} for _ in range(options.repeats)]
    print(f"{'case':<14}ranks   first  speed-up   again  speed-up  MB sent  MB held  difference")
    for name in options.cases:
        least = {n: np.min([each[n][name][:-1] for each in rounds], axis=0) for n in options.ranks}
        alone, expected = least[options.ranks[0]], rounds[0][options.ranks[0]][name][-1]
        for ranks, (first, again, sent, held) in least.items():
            result = rounds[0][ranks][name][-1]
            difference = np.abs(np.subtract(result, expected)).max() / np.abs(expected).max()
            print(
                f"{name:<14}{ranks:5}{first:8.2f}{alone[0] / first:10.2f}{again:8.2f}"
                f"{alone[1] / again:10.2f}{sent / 1e6:9.1f}{held / 1e6:9.0f}{difference:12.0e}"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ranks", type=int, nargs="+", default=[1, 2, 4])
    parser.add_argument("--size", type=float, default=1.0, help="multiplies each case's work")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--repeats", type=int, default=1, help="the fastest of these runs counts")
    parser.add_argument("--million", action="store_true")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.million:
        million()
    elif options.worker:
        PETSc.Log.begin()
        traffic = Traffic()
        rows = {
            name: measure(name, options.size, options.worker, traffic) for name in options.cases
        }
        if WORLD.rank == 0:
            print(json.dumps(rows), flush=True)
    else:
        compare(options)
