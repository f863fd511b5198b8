"""Assembly and whole fits on densities, beside a NumPy baseline's assembly, on one core.

python benchmarks/densities.py
"""

import numpy as np
from _timing import best, cases, data_file
from scipy import signal
from scipy.interpolate import BSpline
from threadpoolctl import threadpool_limits

import meanfield_fem as mf


def baseline(data, basis):
    """Per snapshot: FFT convolutions of all sampled kernels and potentials, and one product."""
    u, t, dim = np.asarray(data.u), data.times, data.dim
    steps = [x[1] - x[0] for x in data.axes]
    ranges = [h * np.arange(1 - x.size, x.size) for h, x in zip(steps, data.axes, strict=True)]
    offsets = np.array(np.meshgrid(*ranges, indexing="ij"))
    r = np.linalg.norm(offsets, axis=0)
    splines = BSpline(basis.knots, np.eye(basis.size), basis.degree, axis=1)
    inside = np.minimum(r, basis.reach)
    forces = (splines(inside) * (r <= basis.reach))[:, None] * offsets / np.maximum(r, 1e-300)
    kernels = np.concatenate([forces, splines.antiderivative()(inside)[:, None]], axis=1)
    cell, space = np.prod(steps), tuple(range(2, 2 + dim))
    rates, weights = np.gradient(u, t, axis=0), np.gradient(t) * cell / np.ptp(t)
    weights[[0, -1]] /= 2
    A, b = 0, 0
    for snapshot, rate, weight in zip(u, rates, weights, strict=True):
        fields = cell * signal.fftconvolve(kernels, snapshot[None, None], "valid", axes=space)
        force = fields[:, :dim].reshape(basis.size, -1)
        slope = np.ravel(np.gradient(snapshot, *steps))
        A += weight * (force * np.tile(snapshot.ravel(), dim)) @ force.T
        b -= weight * (
            fields[:, dim].reshape(basis.size, -1) @ rate.ravel() + data.nu * force @ slope
        )
    return A, b


def compare(name, size):
    data = mf.read(data_file(f"reference/{name}.npz"))
    basis = mf.BSplines(8.0, size)
    (A, _), slow = best(lambda: baseline(data, basis), 3 if data.dim == 1 else 1)
    equations, assembly = best(lambda: mf.assemble(data, basis))
    fit, whole = best(lambda: mf.learn(data, method="probabilistic"))
    rule = cases.distances(np.asarray(data.u), data.axes)
    error = cases.relative_error(fit.kernel, cases.CASES[name].kernel, *rule)
    gap = np.linalg.norm(A - equations.A) / np.linalg.norm(A)
    print(
        f"{name}: baseline {slow:.2f} s (its A differs by {gap:.1%}); "
        f"assembly {assembly:.3f} s, {slow / assembly:.1f}× faster; "
        f"whole fit {whole:.2f} s, {whole / slow:.2f} of the baseline, error {error:.2%}"
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        for case in [("cubic", 40), ("morse", 40), ("opinion", 40), ("ring2d", 30)]:
            compare(*case)
