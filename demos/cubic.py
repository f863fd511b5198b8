"""Granular media: two heaps merge under φ = 3r², and their merging gives φ back.

The density follows ∂ₜu = νΔu + ∇·[u (K∗u)] with ν = 1. It soon settles into one narrow heap, so
long distances are seen only briefly: ρ, shaded in the figure, says how often each one is.

Run `python demos/cubic.py`, with or without mpirun. It draws out/cubic.png.
"""

from pathlib import Path

import dolfinx
import numpy as np
from mpi4py import MPI
from scipy.stats import norm

import meanfield_fem as mf


def initial(x):
    return (norm.pdf(x[0], -1, 0.5) + norm.pdf(x[0], 1, 0.5)) / 2


def recover(name, kernel, nu, initial, cells, snapshots, out):
    """Solve forward, learn the kernel from the result, draw it, and return its error."""
    times = np.linspace(0, 1, snapshots)
    mesh = dolfinx.mesh.create_interval(MPI.COMM_WORLD, cells, [-10.0, 10.0])
    density = mf.ForwardSolver(mesh, kernel, nu).solve(initial, times)

    # The estimator sees only samples on a grid, as it would from an experiment.
    x = np.linspace(-10, 10, 301)
    data = mf.GridDensity(density.evaluate(x[:, None]), axes=[x], times=times)
    fit = mf.learn(data, nu=nu)

    error = fit.exploration.error(fit.kernel, kernel)
    if mesh.comm.rank == 0:
        out.mkdir(parents=True, exist_ok=True)
        fit.plot(truth=kernel).savefig(picture := out / f"{name}.png")
        print(f"{fit}\nError in L²(ρ): {error:.2%}. See {picture}.")
    return error


def main(cells=400, snapshots=501, out=Path("out")):
    return recover("cubic", mf.kernels.cubic(), 1.0, initial, cells, snapshots, out)


if __name__ == "__main__":
    main()
