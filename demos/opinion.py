"""Opinion dynamics: a kernel with two jumps, learned from how opinions regroup.

Opinions closer than 3 repel, those 3 to 4 apart attract, and the rest ignore each other. The
convolution in ∂ₜu = νΔu + ∇·[u (K∗u)] smooths the jumps away, so most of the error sits at them.

Run `python demos/opinion.py`, with or without mpirun. It draws out/opinion.png.
"""

from pathlib import Path

import dolfinx
import numpy as np
from mpi4py import MPI
from scipy.stats import norm

import meanfield_fem as mf


def initial(x):
    return (norm.pdf(x[0], -2, 1) + norm.pdf(x[0], -4, 0.5) + norm.pdf(x[0], 2, 1)) / 3


def main(cells=600, snapshots=201, out=Path("out")):
    kernel, nu = mf.kernels.opinion(), 0.1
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
        fit.plot(truth=kernel).savefig(out / "opinion.png")
        print(f"{fit}\nError in L²(ρ): {error:.2%}. See {out / 'opinion.png'}.")
    return error


if __name__ == "__main__":
    main()
