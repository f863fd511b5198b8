"""The probabilistic loss: the expected log-likelihood of the McKean–Vlasov process.

    Aᵢⱼ = (1/T) ∫∫ (Kᵢ∗u)·(Kⱼ∗u) u dx dt
    bᵢ  = −(1/2T) [∫ u (Φᵢ∗u) dx]₀ᵀ − (ν/T) ∫∫ ∇u·(Kᵢ∗u) dx dt

An unknown ν is one more coefficient, that of the field ∇u/u.
"""

import numpy as np

from .. import parallel
from ..convolution.sampling import Sampling
from ..convolution.slabs import flat
from ..core.bases import Basis
from ..core.equations import NormalEquations, Unknown
from ..core.quadrature import gauss
from ..core.snapshots import slices
from ..core.types import Array, Progress, silent
from .accuracy import Accuracy
from .drifts import acting, convolving, drifts
from .pairs import Pairs
from .snapshots import Chunk, Series
from .survey import check_sign

LARGE = 2**20  # numbers in one snapshot's fields, from which fresh pages cost more than calls


def assemble(
    series: Series, basis: Basis, nu: float | None, progress: Progress = silent
) -> NormalEquations:
    """Return the normal equations, with a last row for ν if `nu` is None. Collective."""
    sampling, breaks = series.sampling, acting(series.sampling, basis.breaks)
    convolution, pairs = convolving(sampling, basis, breaks), Pairs(series, breaks[-1])
    A = np.zeros((basis.size + 1, basis.size + 1))
    accuracy = Accuracy(series)
    lean = np.inf if nu is None else LARGE  # the Fisher information takes its floor from a chunk
    with parallel.together(series.across):
        for chunk in series.chunks(basis.size * sampling.lattice.dim, lean):
            masses = sampling.spread(chunk.modes)
            pairs.add(chunk, masses)
            accuracy.add(chunk)
            fields = drifts(sampling, convolution, masses, chunk.room)
            A[:-1, :-1] += _products(fields, chunk, sampling)
            slopes = sampling.gradients((chunk.amplitudes.T * chunk.weights) @ chunk.snapshots)
            slopes *= sampling.weights
            A[-1, :-1] += sum(flat(f) @ s.ravel() for f, s in zip(fields, slopes, strict=True))
            if nu is None:
                A[-1, -1] += _fisher_information(_pointwise(series), chunk)
            progress("assembling", chunk.indices.stop / series.times.size)
    A = parallel.total(A, series.comm)
    A[:-1, -1] = A[-1, :-1]
    unknown = Unknown(basis, pairs.exploration())
    b = -_energy_change(series, pairs, basis, breaks) / series.duration
    if nu is not None:
        A, b = A[:-1, :-1], b[:-1] - nu * A[-1, :-1]
    scalars = ("nu",) if nu is None else ()
    return accuracy.attach(NormalEquations(A, b, (unknown,), A, series.duration, scalars=scalars))


def _products(fields: Array, chunk: Chunk, sampling: Sampling) -> Array:
    """Return the chunk's mean of ∫ u Fᵢ·Fⱼ dx, where F = amplitudes @ fields[mode, i, dim, x]."""
    modes, size, dim, points = fields.shape
    u, amplitudes = sampling.values(chunk.snapshots), chunk.amplitudes
    few_modes = 2 * modes < len(amplitudes) or modes == 1
    if few_modes:
        rows = np.ascontiguousarray(amplitudes.T)
        squares = (rows[:, None] * (rows * chunk.weights)).reshape(-1, len(amplitudes)).T
    products = np.zeros((size, size))
    block = max(16, 2**16 // (modes * size * dim))  # points whose fields fit in the cache
    for part in slices(range(points), block):
        weights = sampling.weights[part, None]
        # With few modes, sum over time first, into a matrix [mode, mode] for each point.
        weights = weights * (u[:, part].T @ squares if few_modes else u[:, part].T * chunk.weights)
        if modes == 1:  # nothing to mix, so the points can stay last
            local = flat(fields[0, ..., part])
            products += local @ (local * np.tile(weights[:, 0], dim)).T
            continue
        local = np.ascontiguousarray(fields[..., part].transpose(3, 0, 2, 1))
        local = local.reshape(len(local), modes, -1)
        if few_modes:
            weighted = weights.reshape(-1, modes, modes) @ local
        else:
            local = amplitudes @ local
            weighted = weights[:, :, None] * local
        products += local.reshape(-1, size).T @ weighted.reshape(-1, size)
    return (products + products.T) / 2


def _pointwise(series: Series) -> Sampling:
    """Return a sampling whose values are those of u itself, as nonlinear integrands need."""
    return getattr(series.sampling, "fine", series.sampling)


def _fisher_information(sampling: Sampling, chunk: Chunk) -> float:
    """Return this rank's part of the chunk's mean of ∫ |∇u|²/u dx."""
    step = max(1, 2**20 // parallel.total(sampling.weights.size, sampling.comm))
    blocks = [slice(k, k + step) for k in range(0, len(chunk.indices), step)]
    floor = information = 0.0
    # Where u is no larger than its own errors, which negative values betray, the ratio is noise.
    for u in (sampling.values(chunk.snapshots[block]) for block in blocks):
        floor = max(floor, 1e-10 * float(u.max(initial=0)), -3 * float(u.min(initial=0)))
    floor = parallel.greatest(float(floor), sampling.comm)
    for block in blocks:
        u = sampling.values(chunk.snapshots[block])
        squares = (sampling.gradients(chunk.snapshots[block]) ** 2).sum(axis=1)
        ratio = np.divide(squares, u, out=np.zeros_like(u), where=u > floor)
        information += float(chunk.weights[block] @ ratio @ sampling.weights)
    return information


def _energy_change(series: Series, pairs: Pairs, basis: Basis, breaks: Array) -> Array:
    """Return the changes from first to last snapshot of ½∫ u (Φᵢ∗u) and, last, of ∫ u log u.

    Both are taken at the mean of the two masses. A drift in mass would otherwise make them depend
    on the constant in Φ and on the unit of u.
    """
    sampling, ends = series.sampling, series.pick([0, series.times.size - 1])
    mass = series.integral(u := sampling.values(ends))
    if (mass > check_sign(series, u)).all():  # else noise outweighs the mass
        ends *= mass.mean() / mass[:, None]
    r, weights = gauss(breaks, 8, longest=pairs.spectrum.balls.panel)
    gained = pairs.gained(ends, r)
    fine = _pointwise(series)
    u = fine.values(ends).clip(1e-300)
    entropy = parallel.total(u * np.log(u) @ fine.weights, fine.comm)
    return np.r_[-(weights * gained) @ basis.matrix(r) / 2, entropy[1] - entropy[0]]
