"""Opinion dynamics in small groups: who listens to whom?

Ten people drift towards opinions within 1 of their own, and ignore the rest, so they settle into
camps. No group shows much of the kernel, but many groups together do.

Run `python demos/particles_opinion.py`, with or without mpirun. It draws out/particles_opinion.png.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from mpi4py import MPI

import meanfield_fem as mf


def main(runs=300, out=Path("out")):
    kernel = mf.kernels.bounded_confidence(strength=8, reach=1)
    start = np.random.default_rng(0).uniform(0, 5, (runs, 10, 1))
    paths = mf.simulate(kernel, start, np.linspace(0, 4, 201), nu=0.001)

    fit = mf.learn(mf.Trajectories(paths.positions, paths.times))  # ν is estimated too
    error = fit.exploration.error(fit.kernel, kernel)

    if MPI.COMM_WORLD.rank == 0:
        figure = Figure(figsize=(10, 4.2), dpi=150, layout="constrained")
        left, right = figure.subplots(1, 2)
        left.plot(paths.times, paths.positions[0, :, :, 0], lw=1)
        left.set(xlabel="time", ylabel="opinion", title=f"One of {runs} groups")
        fit.plot(ax=right, truth=kernel)
        out.mkdir(parents=True, exist_ok=True)
        figure.savefig(out / "particles_opinion.png")
        print(f"{fit}\nError in L²(ρ): {error:.2%}. See {out / 'particles_opinion.png'}.")
    return error


if __name__ == "__main__":
    main()
