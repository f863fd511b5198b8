"""Particles approach the mean-field equation as their number N grows.

Each follows dXᵢ = (1/N) Σⱼ K(Xⱼ − Xᵢ) dt + √(2ν) dBᵢ from an independent draw of u₀. They tend to
the solution of ∂ₜu = νΔu + ∇·[u (K∗u)], at a Wasserstein distance that falls as 1/√N.

Run `python demos/mean_field_limit.py`, with or without mpirun. It draws out/mean_field_limit.png.
"""

from pathlib import Path

import dolfinx
import numpy as np
from matplotlib.figure import Figure
from mpi4py import MPI
from scipy.stats import norm, wasserstein_distance

import meanfield_fem as mf


def main(counts=(16, 64, 256, 1024), runs=8, out=Path("out")):
    kernel, nu, times = mf.kernels.morse(repulsion=8.0), 0.1, [0, 1.5]
    mesh = dolfinx.mesh.create_interval(MPI.COMM_WORLD, 100, [-6.0, 6.0])
    density = mf.ForwardSolver(mesh, kernel, nu).solve(lambda x: norm.pdf(x[0], 0, 0.5), times)
    x = np.linspace(-4, 4, 801)
    u = density.evaluate(x)

    random, distances = np.random.default_rng(0), []
    for count in counts:
        paths = mf.simulate(kernel, random.normal(0, 0.5, (runs, count, 1)), times, nu)
        ends = paths.positions[:, -1, :, 0]
        distances.append(np.mean([wasserstein_distance(end, x, None, u[-1]) for end in ends]))
    histogram = mf.to_density(paths, axes=[x[::10]])

    if mesh.comm.rank == 0:
        figure = Figure(figsize=(9, 3.8), dpi=150, layout="constrained")
        left, right = figure.subplots(1, 2)
        left.bar(
            x[::10], histogram.u[-1], 0.1, color="#e9c98b", label=f"{runs} × {count} particles"
        )
        left.plot(x, u[-1], label="PDE")
        left.plot(x, u[0], ":", color="grey", label="start")
        left.set(xlabel="x", ylabel="u", title=f"t = {times[-1]:g}")
        right.loglog(counts, distances, "o-", label=f"mean of {runs} runs")
        right.loglog(
            counts, distances[0] * np.sqrt(counts[0] / np.array(counts)), "k--", label="1/√N"
        )
        right.set(xlabel="particles N", ylabel="Wasserstein distance from the PDE")
        left.legend()
        right.legend()
        out.mkdir(parents=True, exist_ok=True)
        figure.savefig(out / "mean_field_limit.png")
        print(f"Distances: {np.round(distances, 4)}. See {out / 'mean_field_limit.png'}.")
    return distances[-1]


if __name__ == "__main__":
    main()
