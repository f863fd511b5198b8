"""Five losses on the same data: what noise and few snapshots do to each, and what each costs.

The data come from finite volumes, which no loss uses. The probabilistic, strong and weak losses
solve one linear problem. The likelihood and the Wasserstein distance simulate at every step.

Run `python demos/losses.py`, with or without mpirun. It prints a table and draws out/losses.png.
"""

from pathlib import Path
from time import perf_counter

import numpy as np
from matplotlib.figure import Figure
from mpi4py import MPI
from scipy import integrate, signal
from scipy.stats import norm

import meanfield_fem as mf

METHODS = ("probabilistic", "strong", "weak", "likelihood", "wasserstein")
NU = 0.2


def kernel(r):
    return 2 * r * np.exp(-(r**2) / 8) - 4 * r * np.exp(-(r**2))


def finite_volumes(cells=1000):
    """Return the centres of the cells, and u(t)[cell, time], by central fluxes."""
    h = 16 / cells
    x, offsets = -8 + h * (np.arange(cells) + 0.5), h * (np.arange(1 - cells, cells - 1) + 0.5)
    force = h * np.sign(offsets) * kernel(np.abs(offsets))

    def rate(_, u):
        flux = NU * np.diff(u) / h + (u[1:] + u[:-1]) / 2 * signal.fftconvolve(force, u, "valid")
        return np.diff(flux, prepend=0, append=0) / h

    start = (norm.pdf(x, 2, 0.6) + norm.pdf(x, -1.5, 0.8) + norm.pdf(x, 0, 0.4)) / 3
    return x, integrate.solve_ivp(rate, (0, 1), start, rtol=1e-7, atol=1e-9, dense_output=True).sol


def compare(x, solution, noise, snapshots, seed):
    """Return the error in L²(ρ) and the seconds of each method, on every fifth cell."""
    times = np.linspace(0, 1, snapshots)
    x, u = x[2::5], solution(times).T[:, 2::5]
    rho = mf.exploration(mf.GridDensity(u, [x], times))
    u = u + noise * np.sqrt(np.mean(u**2)) * np.random.default_rng(seed).standard_normal(u.shape)
    results = []
    for method in METHODS:
        start = perf_counter()
        fit = mf.learn(mf.GridDensity(u, [x], times), nu=NU, method=method)
        results.append((rho.error(fit.kernel, kernel), perf_counter() - start))
    return np.array(results)


def draw(results, noises, counts, usual):
    figure = Figure(figsize=(9, 6), dpi=150, layout="constrained")
    axes = figure.subplots(2, 2, sharex="col", sharey="row")
    sweeps = [
        (f"noise, with {usual[1]} snapshots", noises, "{:.1%}", [(n, usual[1]) for n in noises]),
        (f"snapshots, with {usual[0]:.0%} noise", counts, "{}", [(usual[0], n) for n in counts]),
    ]
    for (top, bottom), (label, values, form, cases) in zip(axes.T, sweeps, strict=True):
        errors, seconds = np.array([results[case] for case in cases]).transpose(2, 0, 1)
        top.loglog(values, 100 * errors, "o-", label=METHODS)
        bottom.loglog(values, seconds, "o-")
        bottom.set(xlabel=label, xticks=values, xticklabels=map(form.format, values))
        bottom.set_xticks([], minor=True)
    axes[0, 0].set_ylabel("error of φ in L²(ρ), %")
    axes[1, 0].set_ylabel("seconds")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return figure


def main(noises=(0.001, 0.01, 0.1), counts=(6, 21, 81), seeds=3, out=Path("out")):
    usual = noises[len(noises) // 2], counts[len(counts) // 2]
    cases = dict.fromkeys([(n, usual[1]) for n in noises] + [(usual[0], n) for n in counts])
    x, solution = finite_volumes()
    results = {
        case: np.median([compare(x, solution, *case, seed) for seed in range(seeds)], axis=0)
        for case in cases
    }
    if MPI.COMM_WORLD.rank == 0:
        out.mkdir(parents=True, exist_ok=True)
        draw(results, noises, counts, usual).savefig(out / "losses.png")
        print(f"| Noise | Snapshots | {' | '.join(METHODS)} |\n{'|---' * 7}|")
        for (noise, snapshots), row in results.items():
            entries = " | ".join(f"{error:.1%}, {seconds:.1f} s" for error, seconds in row)
            print(f"| {noise:.1%} | {snapshots} | {entries} |")
    return results[usual][-2:, 0].max()  # the worse of the two fits that simulate


if __name__ == "__main__":
    main()
