"""Solve a 2D case with py-pde and an FFT convolution, in an interpreter that has py-pde.

python benchmarks/_pypde.py REFERENCE.npz TARGET

Prints a line of JSON for each way of stepping: its cheapest run that meets the target.
"""

import json
import sys
import time

import numpy as np
import pde
from _timing import cases
from scipy import fft
from scipy.interpolate import RectBivariateSpline

CASE = cases.CASES["ring2d"]


class MeanField(pde.PDEBase):
    """∂ₜu = νΔu + ∇·[u (K∗u)], by py-pde's compiled operators. K is transformed once."""

    def __init__(self, grid):
        super().__init__()
        cells, h = grid.shape[0], grid.discretization[0]
        self.size = size = fft.next_fast_len(2 * cells - 1, real=True)
        z = h * np.array(np.meshgrid(*[fft.fftfreq(size, 1 / size)] * 2, indexing="ij"))
        r = np.hypot(*z).clip(1e-300)
        self.spectrum = fft.rfft2(h**2 * CASE.kernel(r) * z / r)
        self.laplace = grid.make_operator("laplace", {"derivative": 0}, backend="numba")
        self.divergence = grid.make_operator("divergence", {"value": 0}, backend="numba")

    def rate(self, u, t=0):
        # One axis at a time, so that the rows of padding are not transformed.
        cells, size = len(u), self.size
        product = self.spectrum * fft.fft(fft.rfft(u, size), size, axis=0)
        force = fft.irfft(fft.ifft(product, axis=1, overwrite_x=True)[:, :cells], size)[..., :cells]
        return CASE.nu * self.laplace(u) + self.divergence(u * force)

    def evolution_rate(self, state, t=0):
        return pde.ScalarField(state.grid, self.rate(state.data))


def run(reference, cells, solver):
    """Return the error, and the CPU time of the steps alone: compiling and set-up are free."""
    grid = pde.CartesianGrid([reference["x"][[0, -1]]] * 2, cells)
    state = pde.ScalarField(grid, CASE.initial(np.moveaxis(grid.cell_coords, -1, 0)))
    equation = MeanField(grid)
    equation.rate(state.data)
    limit = grid.discretization[0] ** 2 / (8 * CASE.nu)  # 1 ÷ the fastest rate of diffusion
    options = {
        "adams-bashforth": {"dt": 1 / np.ceil(1 / (0.95 * limit))},
        "runge-kutta": {"dt": 1 / np.ceil(1 / (2.7 * limit)), "adaptive": False},
        "scipy": {"method": "RK23", "rtol": 1e-4, "atol": 1e-6},
    }[solver]
    start = time.process_time()
    final = equation.solve(state, 1.0, solver=solver, backend="numpy", tracker=None, **options)
    seconds = time.process_time() - start
    u = RectBivariateSpline(*grid.axes_coords, final.data)(reference["x"], reference["y"])
    truth = reference["final"]
    return float(np.linalg.norm(u - truth) / np.linalg.norm(truth)), seconds


if __name__ == "__main__":
    reference, target = dict(np.load(sys.argv[1])), float(sys.argv[2])
    reference["final"] = reference.pop("u")[-1]
    cells = 128
    error, _ = run(reference, cells, "scipy")
    for solver in ("scipy", "runge-kutta", "adams-bashforth"):
        while True:
            # The scheme is of second order, so a coarse run tells how fine it must be.
            cells = int(np.ceil(cells * np.sqrt(max(error / target, 1))))
            error, seconds = run(reference, cells, solver)
            if not error > target:
                break
        name = f"py-pde {pde.__version__}, {solver}, {cells}² cells"
        print(json.dumps([name, error, seconds]), flush=True)
