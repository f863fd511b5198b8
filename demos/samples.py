"""Shuffled clouds of points in ten dimensions give back the kernel that moves them.

Particles follow dXᵢ = (1/N) Σⱼ K(Xⱼ − Xᵢ) dt + √(2ν) dWᵢ. No grid could hold their density, and no
snapshot says which point was which.

Run `python demos/samples.py`, with or without mpirun. It draws out/samples.png.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from mpi4py import MPI

import meanfield_fem as mf


def kernel(r):
    return r * (np.exp(-(r**2) / 8) - 3 * np.exp(-(r**2)))


def main(count=1000, dim=10, out=Path("out")):
    rng, times, nu = np.random.default_rng(0), np.linspace(0, 2, 41), 0.02
    centres = rng.normal(size=(3, dim))[rng.integers(3, size=count)]
    start = np.sqrt(3 / dim) * (centres + 0.6 * rng.normal(size=(count, dim)))
    paths = mf.simulate(kernel, start, times, nu, step=0.01)
    clouds = [rng.permutation(cloud) for cloud in paths.positions[0]]

    fit = mf.learn(mf.Samples(clouds, times=times), nu=nu)
    error = fit.exploration.error(fit.kernel, kernel)

    if MPI.COMM_WORLD.rank == 0:
        figure = Figure(figsize=(10, 4), dpi=150, layout="constrained")
        left, right = figure.subplots(1, 2)
        plane = np.linalg.svd(start - start.mean(axis=0), full_matrices=False).Vh[:2]
        for k in 0, -1:
            left.plot(*plane @ clouds[k].T, ".", ms=3, label=f"t = {times[k]:g}")
        left.set(aspect="equal", title=f"{count} points in {dim}D, on their principal plane")
        left.legend()
        fit.plot(ax=right, truth=kernel)
        out.mkdir(parents=True, exist_ok=True)
        figure.savefig(out / "samples.png")
        print(f"{fit}\nError in L²(ρ): {error:.2%}. See {out / 'samples.png'}.")
    return error


if __name__ == "__main__":
    main()
