"""A Lennard-Jones crystal melts in a periodic box, and its positions alone give back the force.

The atoms follow Ẍᵢ = Σⱼ K(Xⱼ − Xᵢ), with Φ = 4 (r⁻¹² − r⁻⁶) cut at 3.

Run `python demos/lennard_jones.py`, with or without mpirun. It draws out/lennard_jones.png.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from mpi4py import MPI

import meanfield_fem as mf


def main(side=16, end=3.0, out=Path("out")):
    kernel, spacing = mf.kernels.lennard_jones(), 1.2
    law = {"order": 2, "normalization": "sum", "reach": 3.0}
    start = spacing * np.indices((side, side)).reshape(2, -1).T
    velocities = np.random.default_rng(0).normal(size=start.shape)
    times, box = np.arange(0, end, 0.005), side * spacing
    paths = mf.simulate(kernel, start, times, velocities=velocities, box=box, **law)

    fit = mf.learn(mf.Trajectories(paths.positions, times, box=box), nu=0, **law)
    error = fit.exploration.error(fit.kernel, kernel)

    if MPI.COMM_WORLD.rank == 0:
        figure = Figure(figsize=(10, 4.2), dpi=150, layout="constrained")
        left, right = figure.subplots(1, 2)
        left.plot(*(paths.positions[0, -1] % box).T, "o", ms=130 / box)
        left.set(aspect="equal", xlim=(0, box), ylim=(0, box), title=f"t = {times[-1]:.2g}")
        fit.plot(ax=right, truth=kernel)
        right.set_ylim(-10, 4)
        out.mkdir(parents=True, exist_ok=True)
        figure.savefig(out / "lennard_jones.png")
        print(f"{fit}\nError in L²(ρ): {error:.2%}. See {out / 'lennard_jones.png'}.")
    return error


if __name__ == "__main__":
    main()
