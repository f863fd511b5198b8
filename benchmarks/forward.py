"""How soon the forward solver, and a finite-volume baseline, reach an error of 2e-7 on `morse`.

Each is refined until its relative L² error at T = 1 meets the target, and that run is timed, on
one core, after warm-up. The solver's time includes its mesh, its set-up and the evaluation.

    python benchmarks/forward.py
"""

import sys
import time
from pathlib import Path

import numpy as np
from dolfinx.mesh import create_interval
from mpi4py import MPI
from scipy import linalg, signal, special
from threadpoolctl import threadpool_limits

import meanfield_fem as mf

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from cases import CASES, solve_on_line

TARGET = 2e-7
CASE = CASES["morse"]
X = np.linspace(-10, 10, 301)


def finite_volume(refinement):
    """Scharfetter–Gummel fluxes and Crank–Nicolson steps, with the drift extrapolated in time."""
    cells, steps = 300 * refinement, 30 * refinement
    x, h = np.linspace(-10, 10, cells + 1, retstep=True)
    to_faces = h * (np.arange(-cells, cells) + 0.5)
    force = h * np.sign(to_faces) * CASE.kernel(np.abs(to_faces))
    rate = CASE.nu / (2 * steps * h**2)
    u = before = CASE.initial([x])
    bands = np.zeros((3, cells + 1))
    for step in range(steps):
        midway = 1.5 * u - 0.5 * before
        for _ in range(1 if step else 2):  # the first step has no past, and predicts instead
            peclet = signal.fftconvolve(force, midway, "valid") * (h / CASE.nu)
            rightward = rate / special.exprel(peclet)
            leftward = rightward + rate * peclet
            bands[0, 1:], bands[1], bands[2, :-1] = -leftward, 1, -rightward
            bands[1, :-1] += rightward
            bands[1, 1:] += leftward
            midway = linalg.solve_banded((1, 1), bands, u, check_finite=False)
        before, u = u, 2 * midway - u
    return u[::refinement]


def finite_element(cells, degree, rtol):
    mesh = create_interval(MPI.COMM_SELF, cells, [-10, 10])
    solver = mf.ForwardSolver(mesh, CASE.kernel, CASE.nu, degree, rtol)
    return solver.solve(CASE.initial, [0, 1]).evaluate(X)[-1]


def measure(truth, method, *settings):
    """Return the error, and the processor time in seconds."""
    start = time.process_time()
    u = method(*settings)
    return np.linalg.norm(u - truth) / np.linalg.norm(truth), time.process_time() - start


def main():
    truth = solve_on_line(CASE, X, [0, 1])[-1]

    # The baseline is of second order, so a coarse run tells how fine it must be.
    refinement = 10
    error, baseline = measure(truth, finite_volume, refinement)
    while error > TARGET:
        refinement = int(refinement * np.sqrt(error / TARGET)) + 1
        error, baseline = measure(truth, finite_volume, refinement)
    print(f"finite volume, {300 * refinement} cells: error {error:.1e} in {baseline:.2f} s")

    for degree in (3, 4, 6):
        cells = 40
        while measure(truth, finite_element, cells, degree, TARGET)[0] > TARGET:
            cells += cells // 4
            if cells > 5000:
                raise SystemExit(f"degree {degree} does not reach {TARGET:g}")
        error, seconds = min(
            measure(truth, finite_element, cells, degree, TARGET) for _ in range(3)
        )
        print(
            f"degree {degree}, {cells} cells: error {error:.1e} in {seconds:.3f} s, "
            f"{baseline / seconds:.0f}× sooner (goal: 10×)"
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
