"""Four planets circle a star, and their positions and masses give back the inverse square.

The bodies follow Ẍᵢ = Σⱼ mⱼ K(Xⱼ − Xᵢ). In years, astronomical units and solar masses, φ = 4π²/r².
The fit assumes no form for φ.

Run `python demos/gravity.py`, with or without mpirun. It draws out/gravity.png.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from mpi4py import MPI

import meanfield_fem as mf


def main(years=6.0, out=Path("out")):
    kernel, masses = mf.kernels.gravity(4 * np.pi**2), [1, 1e-5, 3e-5, 1e-5, 1e-4]
    # Each planet starts at its nearest to the star, on an ellipse of eccentricity 0.25.
    radius, heading = np.array([0.4, 0.75, 1.35, 2.4]), np.exp(2j * np.arange(4))
    speed = 2 * np.pi * np.sqrt(1.25 / radius)
    start, velocities = (
        np.r_[0, z * heading].view(float).reshape(5, 2) for z in (radius, 1j * speed)
    )
    law, times = {"order": 2, "normalization": "sum"}, np.arange(0, years, 1 / 365)
    paths = mf.simulate(kernel, start, times, velocities=velocities, masses=masses, **law)

    fit = mf.learn(mf.Trajectories(paths.positions, times, masses=masses), nu=0, **law)
    error = fit.exploration.error(fit.kernel, kernel)
    r = np.geomspace(0.4, 3, 200)
    exponent = np.polyfit(np.log(r), np.log(np.abs(fit.kernel(r))), 1)[0]

    if MPI.COMM_WORLD.rank == 0:
        figure = Figure(figsize=(10, 4.2), dpi=150, layout="constrained")
        left, right = figure.subplots(1, 2)
        left.plot(*paths.positions[0].transpose(2, 0, 1), lw=1)
        left.plot(*paths.positions[0, -1].T, "ko", ms=4)
        left.set(aspect="equal", xlabel="x (au)", ylabel="y (au)")
        right.loglog(r, fit.kernel(r), lw=2, label=f"learned φ, of slope {exponent:.4f}")
        right.loglog(r, kernel(r), "k--", lw=1, label="4π²/r²")
        right.set(xlabel="distance r (au)", ylabel="φ(r)")
        right.legend()
        out.mkdir(parents=True, exist_ok=True)
        figure.savefig(out / "gravity.png")
        print(f"{fit}\nError in L²(ρ): {error:.2%}. See {out / 'gravity.png'}.")
    return error


if __name__ == "__main__":
    main()
