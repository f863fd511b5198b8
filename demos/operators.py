"""Kernels in three operators: the error against the noise and the mesh, under four penalties.

The pairs (u, f) come from Gauss quadrature on [0, 4], split at the kernel's kink. The inputs do not
vanish at the walls.

Run `python demos/operators.py`, with or without mpirun. It prints a table and draws
out/operators.png.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from mpi4py import MPI

import meanfield_fem as mf

OPERATORS = ("Integral", "NonlocalDiffusion", "MeanField")
PENALTIES = {
    "ℓ²": mf.inverse.Tikhonov("l2"),
    "L²(ρ)": mf.inverse.Tikhonov("rho"),
    "RKHS": mf.inverse.RKHS(),
    "Gaussian process": None,
}
LENGTH = 4.0


def kernel(r):
    return np.exp(-r) * np.cos(3 * r)


def inputs(x):
    """Return four smooth functions [pair, *x.shape]."""
    return np.array([0.5 + np.sin(k * x + k**2) * np.exp(-((x - k) ** 2) / 8) for k in range(1, 5)])


def outputs(name, x, phi=kernel):
    nodes, weights = np.polynomial.legendre.leggauss(40)

    def side(x, wall):
        """Return ∫ φ(|x − y|) u(y) dy and ∫ φ(|x − y|) dy, from x to the wall."""
        offsets = np.outer(wall - x, (nodes + 1) / 2)
        rule = phi(np.abs(offsets)) * np.outer(wall - x, weights / 2)
        return np.sum(inputs(x[:, None] + offsets) * rule, axis=2), rule.sum(axis=1)

    def flux(x):
        return -inputs(x) * (side(x, 0)[0] + side(x, LENGTH)[0])

    if name == "MeanField":
        return (flux(x + 1e-6) - flux(x - 1e-6)) / 2e-6
    (left, left_mass), (right, right_mass) = side(x, 0), side(x, LENGTH)
    return right - left - (name == "NonlocalDiffusion") * (right_mass - left_mass) * inputs(x)


def pairs(name, cells, noise, seed=0, phi=kernel):
    x = np.linspace(0, LENGTH, cells + 1)
    f = outputs(name, x, phi)
    f += noise * np.sqrt(np.mean(f**2)) * np.random.default_rng(seed).standard_normal(f.shape)
    return mf.OperatorData(getattr(mf.operators, name)(), inputs(x), f, axes=[x])


def errors(name, cells, noise, seed):
    """Return the error in L²(ρ) under each penalty."""
    data = pairs(name, cells, noise, seed)
    fits = [mf.learn(data, regularizer=penalty) for penalty in PENALTIES.values()]
    return [fit.exploration.error(fit.kernel, kernel) for fit in fits]


def draw(results, noises, meshes, usual):
    figure = Figure(figsize=(10, 6), dpi=150, layout="constrained")
    axes = figure.subplots(2, 3, sharey="row")
    for name, (top, bottom) in zip(OPERATORS, axes.T, strict=True):
        by_noise = [100 * results[name, usual[0], noise] for noise in noises]
        top.loglog(100 * np.array(noises), by_noise, "o-", label=list(PENALTIES))
        top.set(title=name, xlabel=f"noise in %, with {usual[0]} cells")
        bottom.loglog(meshes, [100 * results[name, cells, usual[1]] for cells in meshes], "o-")
        bottom.set(xlabel=f"cells, with {usual[1]:.0%} noise", xticks=meshes, xticklabels=meshes)
        bottom.set_xticks([], minor=True)
    figure.supylabel("error of φ in L²(ρ), %")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


def main(noises=(0.1, 0.01, 1e-3, 1e-4), meshes=(50, 200, 800), seeds=3, out=Path("out")):
    usual = meshes[len(meshes) // 2], noises[(len(noises) - 1) // 2]
    cases = dict.fromkeys([(usual[0], n) for n in noises] + [(m, usual[1]) for m in meshes])
    results = {
        (name, *case): np.median([errors(name, *case, seed) for seed in range(seeds)], axis=0)
        for name in OPERATORS
        for case in cases
    }
    if MPI.COMM_WORLD.rank == 0:
        out.mkdir(parents=True, exist_ok=True)
        draw(results, noises, meshes, usual).savefig(out / "operators.png")
        print(f"| Operator | Cells | Noise | {' | '.join(PENALTIES)} |\n{'|---' * 7}|")
        for (name, cells, noise), row in results.items():
            entries = " | ".join(f"{100 * error:.3g}%" for error in row)
            print(f"| {name} | {cells} | {100 * noise:g}% | {entries} |")
    return max(results[name, *usual][-1] for name in OPERATORS)


if __name__ == "__main__":
    main()
