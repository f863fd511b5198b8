"""Each feature's job, at its usual size and at ten times that, on inputs drawn from a seed.

python benchmarks/_features.py FEATURE FOLDER SEED SCALE...

A feature leaves its input in a folder, and returns the work and the command that does the same.
As a script, on any number of ranks, this does the work and prints a line of JSON for each scale.
"""

import json
import resource
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from _timing import cases
from mpi4py import MPI

import meanfield_fem as mf

WORLD = MPI.COMM_WORLD
MORSE = "{a}*r*exp(-r^2/8) - 3*r*exp(-r^2)"


def morse(a):
    return lambda r: a * r * np.exp(-(r**2) / 8) - 3 * r * np.exp(-(r**2))


def text(path, contents):
    if WORLD.rank == 0:
        path.write_text(contents)
    return path


def learning(data, folder, method=None):
    mf.write(path := folder / "data.h5", data)
    command = ["learn", path, *(["--method", method] if method else [])]
    return partial(mf.learn, data, method=method), command


def line(rng, points, snapshots):
    """Return x, t and u[t, x] for a kernel like Morse's, from a Fourier solver."""
    case = replace(cases.CASES["morse"], kernel=morse(rng.uniform(1.4, 1.6)))
    x, t = np.linspace(-10, 10, points), np.linspace(0, 1, snapshots)
    return x, t, cases.solve_on_line(case, x, t, refine=1)


def forward(rng, scale, folder):
    """2D, degree 3: 24² cells. Its ratio is per step."""
    from dolfinx.mesh import CellType, create_rectangle

    a, cells = rng.uniform(0.9, 1.1), round(24 * scale**0.5)
    start = cases.Case(None, 0.2, [((-1, 0.3), 0.8), ((1, 0.8), 0.9)])

    def work():
        mesh = create_rectangle(WORLD, [[-6, -6], [6, 6]], [cells] * 2, CellType.quadrilateral)
        solver, steps = mf.ForwardSolver(mesh, morse(a), start.nu, 3, 1e-5), []
        solver.solve(start.initial, [0, 1], lambda *_: steps.append(time.process_time()))
        return (steps[-1] - steps[0]) / (len(steps) - 1)

    case = f"""
        nu = {start.nu}
        mesh = {{ x = [-6, 6], y = [-6, 6], cells = {cells} }}
        kernel.formula = "{MORSE.format(a=a)}"
        initial.gaussians = [
            {{ centre = [-1, 0.3], width = 0.8 }}, {{ centre = [1, 0.8], width = 0.9 }}
        ]
        time = {{ end = 1, snapshots = 2 }}
        solver = {{ degree = 3, rtol = 1e-5 }}"""
    return work, ["forward", text(folder / "case.toml", case)]


def swarm(rng, frames):
    start, times = rng.uniform(-2, 2, (2, 100, 2)), 0.01 * np.arange(frames)
    return partial(mf.simulate, morse(1), start, times, nu=0.005, seed=int(rng.integers(2**31)))


def simulate(rng, scale, folder):
    """2 runs of 100 particles: 500 frames."""
    case = f"""
        nu = 0.005
        runs = 2
        seed = {rng.integers(2**31)}
        kernel.formula = "{MORSE.format(a=1)}"
        particles = [{{ count = 100, positions = {{ lower = [-2, -2], upper = [2, 2] }} }}]
        time = {{ end = {0.01 * (500 * scale - 1)}, snapshots = {500 * scale} }}"""
    return swarm(rng, 500 * scale), ["simulate", text(folder / "case.toml", case)]


def clean(rng, scale, folder):
    """Probabilistic fit to a density on 301 points: 1001 snapshots."""
    x, t, u = line(rng, 301, 1000 * scale + 1)
    return learning(mf.GridDensity(u, [x], t, nu=0.2), folder, "probabilistic")


def noisy(rng, scale, folder):
    """Default fit to a density with 1% noise: 21 snapshots."""
    x, t, u = line(rng, 301, 20 * scale + 1)
    u = u + 0.01 * np.sqrt(np.mean(u**2)) * rng.normal(size=u.shape)
    return learning(mf.GridDensity(u, [x], t, nu=0.2), folder)


def two_bumps(rng):
    """Return u(x, y, t) for φ = r and ν = 0.2, in closed form."""
    a, b = rng.uniform(0.5, 0.9, 2)

    def u(x, y, t):
        shift, variance = np.exp(-t), 0.2 + 0.2 * np.exp(-2 * t)
        squares = ((x - s * a) ** 2 + (y - s * b) ** 2 for s in (-shift, shift))
        return sum(np.exp(-square / (2 * variance)) for square in squares) / (4 * np.pi * variance)

    return u


def plane(rng, scale, folder):
    """Default fit to a 2D density with 1% noise, in 7 snapshots: 48² points."""
    x, t = np.linspace(-4, 4, round(48 * scale**0.5)), np.linspace(0, 0.6, 7)
    u = two_bumps(rng)(x[:, None], x, t[:, None, None])
    u = u + 0.01 * np.sqrt(np.mean(u**2)) * rng.normal(size=u.shape)
    return learning(mf.GridDensity(u, [x, x], t, nu=0.2), folder)


def mesh(rng, scale, folder):
    """Probabilistic fit to 21 snapshots of degree 2 on a mesh: 2 × 24² triangles."""
    from dolfinx import fem, mesh

    square = mesh.create_rectangle(WORLD, [[-4, -4], [4, 4]], [round(24 * scale**0.5)] * 2)
    space, t = fem.functionspace(square, ("Lagrange", 2)), np.linspace(0, 1, 21)
    u = two_bumps(rng)(*space.tabulate_dof_coordinates().T[:2], t[:, None])
    return learning(mf.MeshDensity(space, u, t, 0.2), folder, "probabilistic")


def trajectories(rng, scale, folder):
    """Default fit to 2 runs of 100 particles: 500 frames."""
    return learning(swarm(rng, 500 * scale)(), folder)


def samples(rng, scale, folder):
    """Probabilistic fit to a cloud of 300 particles in 3D: 41 snapshots."""
    start, times = rng.normal(size=(1, 300, 3)), np.linspace(0, 2, 40 * scale + 1)
    paths = mf.simulate(morse(1), start, times, nu=0.02, seed=int(rng.integers(2**31)))
    return learning(mf.Samples(paths.positions[0], times, nu=0.02), folder, "probabilistic")


def draws(rng, scale, folder):
    """Default fit to fresh draws in 2D, in 7 snapshots: 3000 points."""
    from clouds import gaussian_draws  # beside the cases

    t = np.linspace(0, 1, 7)
    X = gaussian_draws(2, 3000 * scale, t, rng.integers(2**31))
    return learning(mf.Samples(X, t, True, 0.1), folder)


def operators(rng, scale, folder):
    """An integral operator on 401 points, with 1% noise: 20 pairs. It has no command."""
    x, y = np.linspace(0, 4, 401), (np.arange(2000) + 0.5) / 500
    k, phase = rng.uniform(0, 8, (2, 20 * scale, 1))
    f = np.sin(k * y + phase) @ np.exp(-((y[:, None] - x) ** 2)) / 500
    f += 0.01 * f.std() * rng.normal(size=f.shape)
    data = mf.OperatorData(mf.operators.Integral(), np.sin(k * x + phase), f, [x])
    return partial(mf.learn, data), None


def reading(rng, scale, folder):
    """A table of tracks: 50,000 rows."""
    t, particle = np.divmod(np.arange(50_000 * scale), 100)
    rows = zip(particle.tolist(), t.tolist(), *rng.random((2, t.size)).tolist(), strict=True)
    path = folder / "tracks.csv"
    if WORLD.rank == 0:
        with path.open("w") as file:
            file.write("id,t,x,y\n")
            file.writelines(map("%d,%d,%.6f,%.6f\n".__mod__, rows))
    return partial(mf.read, path), ["inspect", path]


FEATURES = {
    feature.__name__: feature
    for feature in (
        forward,
        simulate,
        clean,
        noisy,
        plane,
        mesh,
        trajectories,
        samples,
        draws,
        operators,
        reading,
    )
}


def measure(name, folder, seed, scales):
    for scale in scales:
        (here := folder / str(scale)).mkdir(parents=True, exist_ok=True)
        work, command = FEATURES[name](np.random.default_rng(seed), scale, here)
        WORLD.barrier()
        work()  # imports, compiles, and takes its memory from the system
        runs = []
        for _ in range(1 if scale > 1 or WORLD.size > 1 else 3):
            begin, start = time.monotonic(), time.process_time()
            result = work()
            cpu = time.process_time() - start
            runs.append((cpu, result if name == "forward" else cpu, [begin, time.monotonic()]))
        cpu, unit, window = sorted(runs)[len(runs) // 2]
        peak = WORLD.allreduce(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, MPI.MAX)
        figures = {
            "cpu": cpu,
            "unit": unit,
            "window": window,
            "megabytes": peak / 1024,
            "command": command,
        }
        if WORLD.rank == 0:
            print(json.dumps(figures, default=str), flush=True)


if __name__ == "__main__":
    measure(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), map(int, sys.argv[4:]))
