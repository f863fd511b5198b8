"""Repulsion and attraction: φ = r − r^−1.5, with a steep core, at a viscosity of only 0.01.

Two groups close in under ∂ₜu = νΔu + ∇·[u (K∗u)] until repulsion holds them apart. The core, of
radius 0.05, carries most of φ's norm, and is the hard part to learn.

Run `python demos/repulsion.py`, with or without mpirun. It draws out/repulsion.png.
"""

from pathlib import Path

import dolfinx
import numpy as np
from mpi4py import MPI
from scipy.stats import norm

import meanfield_fem as mf


def initial(x):
    return (norm.pdf(x[0], 2, 0.5) + norm.pdf(x[0], -3, 1)) / 2


def main(cells=1000, snapshots=201, out=Path("out")):
    kernel, nu = mf.kernels.repulsion(), 0.01
    times = np.linspace(0, 1, snapshots)
    mesh = dolfinx.mesh.create_interval(MPI.COMM_WORLD, cells, [-10.0, 10.0])
    density = mf.ForwardSolver(mesh, kernel, nu).solve(initial, times)

    # These samples lie further apart than the core is wide, which limits the accuracy.
    x = np.linspace(-10, 10, 301)
    data = mf.GridDensity(density.evaluate(x[:, None]), axes=[x], times=times)
    fit = mf.learn(data, nu=nu)

    error = fit.exploration.error(fit.kernel, kernel)
    if mesh.comm.rank == 0:
        out.mkdir(parents=True, exist_ok=True)
        fit.plot(truth=kernel).savefig(out / "repulsion.png")
        print(f"{fit}\nError in L²(ρ): {error:.2%}. See {out / 'repulsion.png'}.")
    return error


if __name__ == "__main__":
    main()
