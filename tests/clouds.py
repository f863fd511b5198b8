"""Clouds with a known kernel, made without the package."""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.distance import cdist, pdist

NU = 0.02


def kernel(r):
    return r * (np.exp(-(r**2) / 8) - 3 * np.exp(-(r**2)))


def cloud(dim, seed, count=1000, snapshots=41, substeps=3, nu=NU):
    """Return X[time, particle, dim] and the times, by Heun's method from three Gaussians."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(3, dim))[rng.integers(3, size=count)] + 0.6 * rng.normal(size=(count, dim))
    frames, step = [x * np.sqrt(3 / dim)], 2 / (snapshots - 1) / substeps

    def drift(x):
        wide = np.exp(cdist(x, x, "sqeuclidean").astype(np.float32) / -8)
        springs = wide - 3 * np.square(np.square(np.square(wide)))
        return (springs @ x - springs.sum(axis=1, dtype=float)[:, None] * x) / count

    for _ in range(snapshots - 1):
        x = frames[-1]
        for _ in range(substeps):
            kick, first = np.sqrt(2 * nu * step) * rng.normal(size=x.shape), drift(x)
            x = x + kick + step * (first + drift(x + step * first + kick)) / 2
        frames.append(x)
    return np.array(frames), np.linspace(0, 2, snapshots)


def draws(u, x, count, seed):
    """Return independent draws [time, count] from the densities u[time, x]."""
    rng, fine = np.random.default_rng(seed), np.linspace(x[0], x[-1], 8 * len(x))
    sums = np.maximum.accumulate(CubicSpline(x, u, axis=1).antiderivative()(fine), axis=1)
    return np.array([np.interp(rng.random(count), s / s[-1], fine) for s in sums])


def score(fit, truth, X):
    """Return the relative error in L²(ρ), and the share of ρ on which the 95% band holds φ."""
    r = np.concatenate([pdist(np.reshape(x, (len(x), -1))[:60]) for x in X])
    lower, upper = fit.band(r)
    error = np.linalg.norm(fit.kernel(r) - truth(r)) / np.linalg.norm(truth(r))
    return error, np.mean((lower <= truth(r)) & (truth(r) <= upper))


def gaussian_draws(dim, count, times, seed, nu=0.1):
    """Return independent draws from the closed form for φ = r, which is an Ornstein–Uhlenbeck flow.

    It starts as two Gaussians about the origin.
    """
    rng, X = np.random.default_rng(seed), []
    for t in times:
        start = 0.6 * rng.normal(size=(count, dim)) + rng.choice([-0.8, 0.8], (count, 1))
        kicks = np.sqrt(nu * (1 - np.exp(-2 * t))) * rng.normal(size=start.shape)
        X.append(np.exp(-t) * start + kicks)
    return X
