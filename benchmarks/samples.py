"""Unlabelled samples: error, coverage and CPU time against dimension and sample size.

python benchmarks/samples.py [seeds]
"""

import sys
import time
from pathlib import Path

import numpy as np

import meanfield_fem as mf

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import cases
import clouds


def row(label, datasets, truth):
    """Print the probabilistic loss's figures, and in up to three dimensions the default's."""
    datasets = list(datasets)
    for method in ["probabilistic", None][: 1 + (datasets[0].dim <= 3)]:
        results = []
        for data in datasets:
            start = time.process_time()
            fit = mf.learn(data, method=method)
            seconds = time.process_time() - start
            results.append([*clouds.score(fit, truth, data.positions), fit.trusted, seconds])
        error, covered, trusted, seconds = np.transpose(results)
        print(
            f"| {label} | {method or 'default'} | {np.median(error):.1%} | {error.max():.1%} "
            f"| {covered.mean():.0%} | {trusted.sum():.0f} of {trusted.size} "
            f"| {np.median(seconds):.1f} s |",
            flush=True,
        )


def main(seeds):
    print("| Data | Method | Median error | Worst | 95% band covers | Trusted | Time |")
    print("|---|---|---|---|---|---|---|")
    for dim in (3, 10, 50):
        datasets = (mf.Samples(*clouds.cloud(dim, seed), nu=clouds.NU) for seed in range(seeds))
        row(f"cloud, {dim}D", datasets, clouds.kernel)
    x, t = np.linspace(-10, 10, 201), np.linspace(0, 1, 21)
    for name, counts in ("morse", [1000, 10_000, 100_000]), ("cubic", [10_000]):
        case = cases.CASES[name]
        u = cases.solve_on_line(case, x, t)
        for count in counts:
            draws = (clouds.draws(u, x, count, seed) for seed in range(seeds))
            datasets = (mf.Samples(X, t, True, case.nu) for X in draws)
            row(f"{name}, {count:,} draws", datasets, case.kernel)
    t = np.linspace(0, 2, 4)
    for dim in (2, 3):
        draws = (clouds.gaussian_draws(dim, 3000, t, seed) for seed in range(seeds))
        row(f"φ = r, {dim}D, 3,000 draws", (mf.Samples(X, t, True, 0.1) for X in draws), abs)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5)
