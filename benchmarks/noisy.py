"""Default fits to few, noisy snapshots: error, coverage of the 95% band, and time on one core.

python benchmarks/noisy.py [seeds in 1D] [seeds in 2D]
"""

import sys

import numpy as np
from _timing import best, cases, data_file
from densities import baseline
from threadpoolctl import threadpool_limits

import meanfield_fem as mf

X, T = np.linspace(-10, 10, 301), np.linspace(0, 1, 21)
OTHERS = {
    "tanh": cases.Case(lambda r: np.tanh(2 * r), 0.3, [(-1.5, 0.5), (1.5, 0.7)]),
    "wavy": cases.Case(lambda r: 2 * np.sin(2 * r) * np.exp(-r / 3), 0.2, [(-2, 0.6), (1, 0.8)]),
    "kinked": cases.Case(lambda r: np.minimum(r, 1.5), 0.2, [(2, 0.5), (-3, 1)]),
}


def study(name, case, u, axes, times, seeds, unit):
    r, weights = cases.distances(u, axes)
    truth, rows = case.kernel(r), []
    for seed in range(seeds):
        noise = 0.01 * np.sqrt(np.mean(u**2)) * np.random.default_rng(seed).normal(size=u.shape)
        data = mf.GridDensity(u + noise, axes, times)
        fit, seconds = best(lambda data=data: mf.learn(data, case.nu), 1)
        lower, upper = fit.band(r)
        error = cases.relative_error(fit.kernel, case.kernel, r, weights)
        covered = weights @ ((lower <= truth) & (truth <= upper))
        nu = mf.learn(data).nu / case.nu - 1 if seed < 5 and len(axes) == 1 else np.nan
        rows.append([error, fit.estimate.kernel.uncertainty, seconds, covered, fit.trusted, nu])
    error, stated, seconds = np.median(rows, axis=0)[:3]
    covered, trusted = np.mean(rows, axis=0)[3:5]
    worst = f", ν within {np.nanmax(np.abs(rows)[:, 5]):.1%}" if len(axes) == 1 else ""
    print(
        f"{name}: median error {error:.1%} (stated {stated:.1%}), covered {covered:.1%}, trusted "
        f"{trusted:.0%}{worst}; {seconds:.1f} s, {seconds / unit:.1f}× the baseline's assembly",
        flush=True,
    )


def main(seeds=40, seeds_2d=2):
    unit = None
    for name, every, size in [
        ("cubic", 50, 40),
        ("morse", 50, 40),
        ("opinion", 50, 40),
        ("ring2d", 10, 30),
    ]:
        data = mf.read(data_file(f"reference/{name}.npz"))
        if count := seeds if data.dim == 1 else seeds_2d:
            time = best(lambda data=data, size=size: baseline(data, mf.BSplines(8.0, size)), 1)[1]
            some = data.u[::every], data.axes, data.times[::every]
            study(name, cases.CASES[name], *some, count, time)
            unit = unit or time
    for name, case in OTHERS.items() if seeds else ():
        study(name, case, cases.solve_on_line(case, X, T), [X], T, seeds, unit)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*map(int, sys.argv[1:]))
