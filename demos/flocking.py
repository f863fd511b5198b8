"""A flock forms, and its positions alone give back both its force and its alignment.

Birds follow Ẍᵢ = (1/N) Σⱼ [K(Xⱼ − Xᵢ) + a(|Xⱼ − Xᵢ|)(Vⱼ − Vᵢ)], with Cucker and Smale's a.

Run `python demos/flocking.py`, with or without mpirun. It draws out/flocking.png.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from mpi4py import MPI

import meanfield_fem as mf


def main(runs=10, out=Path("out")):
    kernel, alignment = mf.kernels.morse(), mf.kernels.cucker_smale(strength=2)
    start, spread = np.random.default_rng(0).normal(size=(2, runs, 30, 2))
    times, velocities = np.linspace(0, 4, 201), spread + np.array([1.5, 0.5])
    paths = mf.simulate(kernel, start, times, order=2, velocities=velocities, alignment=alignment)

    fit = mf.learn(mf.Trajectories(paths.positions, times), nu=0, order=2, alignment=True)
    rho = fit.exploration
    error = max(rho.error(fit.kernel, kernel), rho.error(fit.alignment, alignment))

    if MPI.COMM_WORLD.rank == 0:
        figure = Figure(figsize=(13, 4), dpi=150, layout="constrained")
        left, middle, right = figure.subplots(1, 3)
        left.plot(*paths.positions[0].transpose(2, 0, 1), color="grey", lw=0.5)
        left.quiver(*paths.positions[0, -1].T, *paths.velocities[0, -1].T, zorder=3)
        left.set(aspect="equal", title=f"One of {runs} flocks")
        fit.plot(ax=middle, truth=kernel)
        r = np.linspace(*rho.quantile([0.001, 0.999]), 200)
        right.plot(r, fit.alignment(r), label="learned a")
        right.plot(r, alignment(r), "k--", lw=1, label="true a")
        right.set(xlabel="distance r", ylabel="rate of alignment a(r)")
        right.legend()
        out.mkdir(parents=True, exist_ok=True)
        figure.savefig(out / "flocking.png")
        print(f"{fit}\nError in L²(ρ): {error:.2%}. See {out / 'flocking.png'}.")
    return error


if __name__ == "__main__":
    main()
