"""A swarm in a round dish: solve on a Gmsh mesh, then learn the kernel from the snapshots.

Three groups follow ∂ₜu = νΔu + ∇·[u (K∗u)], with no flux through the wall. They repel at short
range and attract at long range, and so merge into one swarm of a definite size.

Run `mpirun -n 2 python demos/disk.py`. It draws out/disk.png.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import multivariate_normal

import meanfield_fem as mf

MESH = Path(__file__).parents[1] / "meshes" / "disk.msh"
GROUPS = [((-1.2, 0.3), 0.5), ((1.0, 0.8), 0.6), ((0.3, -1.1), 0.45)]


def initial(x):
    return sum(multivariate_normal.pdf(x[:2].T, centre, width**2) for centre, width in GROUPS) / 3


def main(end=2.0, snapshots=81, degree=3, out=Path("out")):
    kernel = mf.kernels.morse(
        attraction=3, attraction_range=3**0.5, repulsion=6, repulsion_range=0.5**0.5
    )
    mesh = mf.read_mesh(MESH)
    solver = mf.ForwardSolver(mesh, kernel, nu=0.1, degree=degree)
    density = solver.solve(initial, np.linspace(0, end, snapshots))

    fit = mf.learn(density, nu=0.1)
    error = fit.exploration.error(fit.kernel, kernel)

    # Evaluating is collective, so every rank does it, and one draws.
    radius, angle = np.meshgrid(np.linspace(0, 2.99, 60), np.linspace(0, 2 * np.pi, 121))
    x, y = radius * np.cos(angle), radius * np.sin(angle)
    u = density.evaluate(np.column_stack([x.ravel(), y.ravel()])).reshape(-1, *x.shape)
    if mesh.comm.rank == 0:
        figure = Figure(figsize=(9, 4.6), dpi=150, layout="constrained")
        axes = figure.subplot_mosaic("ak;bk", width_ratios=[1, 2.3])
        for ax, i in (axes["a"], 0), (axes["b"], -1):
            figure.colorbar(ax.pcolormesh(x, y, u[i], shading="gouraud", cmap="magma", vmin=0))
            ax.set(aspect="equal", title=f"u at t = {density.times[i]:g}")
            ax.set_axis_off()
        fit.plot(ax=axes["k"], truth=kernel)
        out.mkdir(parents=True, exist_ok=True)
        figure.savefig(out / "disk.png")
        print(f"{fit}\nError in L²(ρ): {error:.2%}. See {out / 'disk.png'}.")
    return error


if __name__ == "__main__":
    main()
