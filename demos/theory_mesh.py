"""How fast does the learned kernel converge as the grid is refined?

With a quadrature of order α, and n ∝ Δx^(−α/(s+1)) splines for a kernel of smoothness s, the error
should fall like Δx^(αs/(s+1)). This measures it for three kernels, then for four rules, and then
shows why n must not grow faster: plain least squares magnifies the quadrature's error.

Run `python demos/theory_mesh.py`, with or without mpirun. It draws three figures in out/.
"""

from pathlib import Path

from mpi4py import MPI

import meanfield_fem as mf

RULES = ["monte-carlo", "riemann", "trapezoid", "high-order"]


def main(grid=300, out=Path("out"), **options):
    """The `options` are those of `mesh_rate`, and the trade-off is shown on `grid` cells."""
    studies = {
        "mesh_rate": mf.studies.mesh_rate(**options),
        "mesh_rules": mf.studies.mesh_rate(**options | {"case": "cubic", "rule": RULES}),
        "basis_tradeoff": mf.studies.basis_tradeoff(cells=grid),
    }
    if MPI.COMM_WORLD.rank == 0:
        out.mkdir(parents=True, exist_ok=True)
        for name, study in studies.items():
            figure = study.plot()
            if name == "mesh_rules":
                figure.axes[0].legend(loc="lower left", fontsize="small")
            figure.savefig(out / f"{name}.png", dpi=100)
            print(f"{study}\nSee {out / name}.png.")
    return studies


if __name__ == "__main__":
    main()
