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


def row(label, datasets, truth, method=None):
    results = []
    for data in datasets:
        start = time.process_time()
        fit = mf.learn(data, method=method)
        seconds = time.process_time() - start
        results.append([*clouds.score(fit, truth, data.positions), fit.trusted, seconds])
    error, covered, trusted, seconds = np.transpose(results)
    print(
        f"| {label} | {np.median(error):.1%} | {error.max():.1%} | {covered.mean():.0%} "
        f"| {trusted.sum():.0f} of {trusted.size} | {np.median(seconds):.1f} s |",
        flush=True,
    )


def main(seeds):
    print("| Data | Median error | Worst | 95% band covers | Trusted | Time |")
    print("|---|---|---|---|---|---|")
    for dim in (3, 10, 50):
        datasets = (mf.Samples(*clouds.cloud(dim, seed), nu=clouds.NU) for seed in range(seeds))
        row(f"cloud, {dim}D", datasets, clouds.kernel)
    case, x, t = cases.CASES["morse"], np.linspace(-10, 10, 201), np.linspace(0, 1, 21)
    u = cases.solve_on_line(case, x, t)
    for count in (1000, 10_000, 100_000):
        datasets = (
            mf.Samples(clouds.draws(u, x, count, seed), t, True, case.nu) for seed in range(seeds)
        )
        row(f"morse, {count:,} draws", datasets, case.kernel, "probabilistic")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5)
