"""An independent solver for boxes with walls or periods, a potential and growth."""

import numpy as np
from scipy import fft, integrate


def solve_in_box(kernel, nu, initial, axes, times, periodic=False, potential=None, growth=None):
    """Return u[time, ...] by central finite volumes, in even cells with centres at `axes`."""
    dim, shape = len(axes), tuple(map(len, axes))
    h = np.array([x[1] - x[0] for x in axes])
    x = np.array(np.meshgrid(*axes, indexing="ij"))
    padded = shape if periodic else tuple(2 * n for n in shape)
    lags = [np.fft.fftfreq(n, 1 / (n * step)) for n, step in zip(padded, h, strict=True)]
    r = np.sqrt(sum(z**2 for z in np.meshgrid(*lags, indexing="ij")))
    radii = np.linspace(0, r.max(), 20001)
    well = np.interp(r, radii, integrate.cumulative_trapezoid(kernel(radii), radii, initial=0))
    symbol, outer = fft.rfftn(well) * h.prod(), potential(x) if potential else 0

    def rate(_, u):
        u = u.reshape(shape)
        energy = fft.irfftn(symbol * fft.rfftn(u, padded), padded)[tuple(map(slice, shape))] + outer
        change = growth(u) if growth else 0
        for a in range(dim):
            ahead = np.roll(u, -1, a)
            flux = nu * (ahead - u) + (ahead + u) / 2 * (np.roll(energy, -1, a) - energy)
            if not periodic:
                np.moveaxis(flux, a, 0)[-1] = 0
            change = change + (flux - np.roll(flux, 1, a)) / h[a] ** 2
        return change.ravel()

    span, start = (times[0], times[-1]), initial(x).ravel()
    solution = integrate.solve_ivp(rate, span, start, "RK23", times, rtol=1e-6, atol=1e-9)
    return solution.y.T.reshape(-1, *shape)


def centres(half, cells):
    """The centres of even cells on [−half, half]."""
    return half * ((2 * np.arange(cells) + 1) / cells - 1)


def noisy(u, level=0.01, seed=0):
    """Add Gaussian noise of that fraction of the root mean square."""
    return u + level * np.sqrt(np.mean(u**2)) * np.random.default_rng(seed).normal(size=u.shape)
