"""What one experiment leaves open, which to do next, and how well the result predicts.

One heap relaxes under a Morse kernel. Its operator L_G has eigenvalues that fall to nothing, so a
kernel that is 30% off can give the same densities. Learned from noisy snapshots, the model alone
picks the next initial state, and is at last compared with the true one from unseen states.

Run `python demos/theory_identifiability.py`, with or without mpirun. It draws in out/.
"""

from pathlib import Path

import dolfinx
import numpy as np
from mpi4py import MPI
from scipy.stats import norm

import meanfield_fem as mf


def heaps(*shapes):
    return lambda x: sum(norm.pdf(x[0], *shape) for shape in shapes) / len(shapes)


CANDIDATES = {
    "repeat": heaps((0, 1)),
    "narrow": heaps((0, 0.4)),
    "wide": heaps((0, 1.5)),
    "two heaps": heaps((-1.2, 0.4), (1.2, 0.4)),
}
NEW = [heaps((-1, 0.5), (1.5, 0.7)), heaps((-2, 0.6), (0, 0.5), (1.5, 0.6))]


def main(cells=200, seeds=10, out=Path("out")):
    kernel, nu = mf.kernels.morse(), 0.2
    x, times = np.linspace(-8, 8, 161), np.linspace(0, 1, 41)
    mesh = dolfinx.mesh.create_interval(MPI.COMM_WORLD, cells, [-8.0, 8.0])

    def observe(name, kernel=kernel):
        density = mf.ForwardSolver(mesh, kernel, nu, degree=3).solve(CANDIDATES[name], times)
        return mf.GridDensity(density.evaluate(x[:, None]), axes=[x], times=times)

    first = observe("repeat")
    study = mf.studies.identifiability(first, nu=nu, truth=kernel)
    blind, size = study.unidentifiable(), study.estimate.kernel.norm
    twin = observe("repeat", lambda r: kernel(r) + 0.3 * size * blind(r))
    change = np.max(np.linalg.norm(twin.u - first.u, axis=1) / np.linalg.norm(first.u, axis=1))

    rng, noise = np.random.default_rng(0), 0.01 * np.sqrt(np.mean(first.u**2))
    clean, errors = {name: observe(name).u[::4] for name in CANDIDATES}, []

    def measure(name):
        return mf.GridDensity(rng.normal(clean[name], noise), axes=[x], times=times[::4])

    for _ in range(seeds):
        data = measure("repeat")
        fit = mf.learn(data, nu, "likelihood")
        ranking = mf.studies.rank_experiments(fit, CANDIDATES, times, data=data)
        more = [mf.learn([data, measure(n)], nu, "likelihood") for n in ("repeat", ranking.best)]
        errors.append([fit.exploration.error(each.kernel, kernel) for each in (fit, *more)])
    forecast = mf.studies.prediction(more[1], kernel, NEW, np.linspace(0, 2, 11))

    if mesh.comm.rank == 0:
        out.mkdir(parents=True, exist_ok=True)
        study.plot().savefig(out / "theory_identifiability.png", dpi=90)
        forecast.plot().savefig(out / "theory_prediction.png", dpi=90)
        print(f"{study}\nA kernel that is 30% off changes the densities by {change:.1e}.")
        print(ranking, "Errors in L²(ρ): at first, after a repeat, after the suggestion", sep="\n")
        print(np.round(errors, 3), f"Means: {np.mean(errors, axis=0).round(3)}", forecast, sep="\n")
    return change


if __name__ == "__main__":
    main()
