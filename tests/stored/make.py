"""One small file of each kind that the package stores: `python tests/stored/make.py FOLDER`.

The data are closed forms for φ(r) = r. Released files were made from them, so they never change.
"""

import json
import signal
import sys
from contextlib import suppress
from pathlib import Path

import dolfinx
import numpy as np
from mpi4py import MPI

import meanfield_fem as mf

NU, TIMES, R = 0.1, np.linspace(0, 1, 11), np.linspace(0, 3, 13)
X, SPECIES = np.linspace(-3, 3, 61), ["prédateur", "prey"] * 3


def normal(*shape, seed=0):
    return np.random.RandomState(seed).normal(size=shape)  # whose stream NumPy keeps fixed


def bumps(x, t):
    """Two Gaussians that solve the mean-field equation."""
    centre, variance = np.exp(-t), NU + 0.1 * np.exp(-2 * t)
    u = sum(np.exp(-((x - c) ** 2) / (2 * variance)) for c in (centre, -centre))
    return u / np.sqrt(8 * np.pi * variance)


def quadratic(x, t):
    return 1 + t * x[0] + x[0] * x[1] + 2 * x[1] ** 2


def grid(noise=0.0):
    return mf.GridDensity(bumps(X, TIMES[:, None]) + noise * normal(11, 61), [X], TIMES, NU)


def torus():
    axes = [np.arange(6) / 3, np.arange(4) / 4]
    u = [quadratic(np.meshgrid(*axes, indexing="ij"), t) for t in TIMES[:3]]
    return mf.GridDensity(np.array(u), axes, TIMES[:3], periodic=True)


def on_mesh(mesh, formula, times):
    space = dolfinx.fem.functionspace(mesh, ("Lagrange", 2))
    u = [formula(space.tabulate_dof_coordinates().T, t) for t in times]
    return mf.MeshDensity(space, u, times, NU)


def line():
    return dolfinx.mesh.create_interval(MPI.COMM_WORLD, 40, (-3, 3))


def contracting(**facts):
    start = normal(4, 1, 6, 2)
    centre = start.mean(axis=2, keepdims=True)
    x = centre + (start - centre) * np.exp(-TIMES)[:, None, None]
    return mf.Trajectories(x, TIMES, **facts)


def tracks():
    """Trajectories with every optional part, and a particle that is lost."""
    x = contracting().positions[:2, :3].copy()
    x[1, 2, 0] = np.nan
    facts = {"masses": np.arange(1.0, 7), "species": SPECIES, "box": [20, 30], "nu": NU}
    return mf.Trajectories(x, TIMES[:3], velocities=-x, forces=2 * x, **facts)


def ragged():
    clouds = [normal(5 + k, 4, seed=k) for k in range(3)]
    return mf.Samples(clouds, TIMES[:3], independent=True, nu=NU)


def cloud():
    x = [normal(300, 2)]
    for k, decay in enumerate(np.exp(-np.diff(TIMES)), 1):
        x.append(decay * x[-1] + np.sqrt(NU * (1 - decay**2)) * normal(300, 2, seed=k))
    return mf.Samples(x, TIMES, nu=NU)


def pairs():
    """Gaussians, and their integrals against |x − y|."""
    from scipy.special import erf

    z = (X - np.linspace(-1, 1, 5)[:, None]) / 0.5
    f = 0.25 * (np.exp(-(z**2)) + np.sqrt(np.pi) * z * erf(z))
    return mf.OperatorData(mf.operators.Integral(), np.exp(-(z**2)), f, axes=[X])


def plane():
    """Two bumps along x, times a Gaussian along y, with noise."""
    x, t = np.linspace(-4, 4, 24), TIMES[:, None, None]
    variance = NU + (0.5 - NU) * np.exp(-2 * t)
    squares = ((x[:, None] - s * np.exp(-t)) ** 2 + x**2 for s in (-0.8, 0.8))
    u = sum(np.exp(-square / (2 * variance)) for square in squares) / (4 * np.pi * variance)
    return mf.GridDensity(u + 5e-4 * normal(*u.shape), [x, x], TIMES, NU)


def learn(data, method=None, **options):
    return mf.learn(data, method=method, basis=mf.BSplines(6, 6), **options)


DATA = {
    "grid": grid,
    "torus": torus,
    "mesh": lambda: on_mesh(dolfinx.mesh.create_unit_square(MPI.COMM_WORLD, 3, 2), quadratic, R),
    "trajectories": tracks,
    "samples": ragged,
}
FITS = {
    "grid": lambda: learn(grid(0.005), "likelihood", growth=True),
    "mesh": lambda: learn(on_mesh(line(), lambda x, t: bumps(x[0], t), TIMES), "probabilistic"),
    "parametric": lambda: mf.learn(
        grid(), method="probabilistic", kernel=mf.Parametric(lambda r, a: a * r, {"a": 2})
    ),
    "trajectories": lambda: learn(contracting(species=SPECIES)),
    "samples": lambda: learn(cloud()),
    "operator": lambda: learn(pairs()),
}
JOBS = {
    "forward": lambda **options: mf.ForwardSolver(line(), lambda r: r, NU).solve(
        lambda x: bumps(x[0], 0), TIMES, **options
    ),
    "likelihood": lambda **options: learn(grid(0.005), "likelihood", **options),
    "plane": lambda **options: learn(plane(), "likelihood", **options),
    "study": lambda **options: mf.studies.coercivity(
        particles=[4, 8, 16], samples=256, replicates=4, **options
    ),
}


class Steps:
    """A progress callback that counts a job's steps, and signals it to stop after `last`."""

    def __init__(self, last=None):
        self.last, self.count = last, 0

    def __call__(self, stage, fraction):
        self.count += stage in ("solving", "fitting", "studying")
        if self.count == self.last:
            self.last = None
            signal.raise_signal(signal.SIGTERM)


def answers(fit):
    """Return what a fit tells its user, in the types of JSON."""
    species = SPECIES[:2] if len(fit.estimate.curves) > 1 else None
    told = {
        name: np.asarray(getattr(fit, name)(R, species=species)).tolist()
        for name in ("kernel", "potential", "band", "identifiable")
    }
    names = "method", "nu", "trusted", "verdict", "noise_level", "parameters", "standard_errors"
    return told | {name: getattr(fit, name) for name in names}


def main(folder):
    folder.mkdir()  # released files are never written again
    for name, data in DATA.items():
        mf.write(folder / f"{name}.h5", data())
    told = {}
    for name, make in FITS.items():
        (fit := make()).save(folder / f"fit-{name}.h5")
        told[name] = answers(fit)
    (folder / "answers.json").write_text(json.dumps(told, default=np.generic.item) + "\n")
    for name, job in JOBS.items():
        job(progress=(steps := Steps()))
        checkpoint = mf.Checkpoint(folder / f"checkpoint-{name}")
        with suppress(SystemExit):
            job(progress=Steps((steps.count + 1) // 2), checkpoint=checkpoint)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
