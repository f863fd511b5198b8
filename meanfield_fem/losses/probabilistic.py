"""The probabilistic loss: the expected log-likelihood of the McKean–Vlasov process.

    Aᵢⱼ = (1/T) ∫∫ (Kᵢ∗u)·(Kⱼ∗u) u dx dt
    bᵢ  = −(1/2T) [∫ u (Φᵢ∗u) dx]₀ᵀ − (ν/T) ∫∫ ∇u·(Kᵢ∗u) dx dt

An unknown ν is one more coefficient, that of the field ∇u/u.
"""

import numpy as np

from .. import parallel
from ..convolution.lattice import Convolution
from ..core.bases import Basis
from ..core.equations import NormalEquations, Unknown
from ..core.quadrature import gauss
from ..core.types import Array, Progress, silent
from .accuracy import Accuracy
from .drifts import acting, drifts
from .pairs import Pairs
from .snapshots import Chunk, Series
from .survey import check_sign


def assemble(
    series: Series, basis: Basis, nu: float | None, progress: Progress = silent
) -> NormalEquations:
    """Return the normal equations, with a last row for ν if `nu` is None. Collective."""
    sampling = series.sampling
    breaks = acting(sampling, basis.breaks)
    convolution = Convolution(sampling.lattice, basis, breaks)
    pairs = Pairs(series, breaks[-1])
    A = np.zeros((basis.size + 1, basis.size + 1))
    accuracy = Accuracy(series)
    with parallel.together(series.across):
        for chunk in series.chunks(fields=basis.size * sampling.lattice.dim):
            pairs.add(chunk)
            accuracy.add(chunk)
            u = sampling.values(chunk.snapshots)
            fields = drifts(sampling, convolution, sampling.spread(chunk.modes))
            A[:-1, :-1] += _products(fields, chunk, u * sampling.weights)
            slopes = sampling.gradients((chunk.amplitudes.T * chunk.weights) @ chunk.snapshots)
            slopes = (slopes * sampling.weights).reshape(len(fields), -1, 1)
            A[-1, :-1] += (fields.reshape(len(fields), basis.size, -1) @ slopes).sum(axis=(0, 2))
            if nu is None:
                A[-1, -1] += _fisher_information(series, chunk, u)
            progress("assembling", chunk.indices.stop / series.times.size)
    A = parallel.total(A, series.comm)
    A[:-1, -1] = A[-1, :-1]
    unknown = Unknown(basis, pairs.exploration())
    b = -_energy_change(series, pairs, basis, breaks) / series.duration
    if nu is not None:
        A, b = A[:-1, :-1], b[:-1] - nu * A[-1, :-1]
    scalars = ("nu",) if nu is None else ()
    return accuracy.attach(NormalEquations(A, b, (unknown,), A, series.duration, scalars=scalars))


def _products(fields: Array, chunk: Chunk, masses: Array) -> Array:
    """Return Σ weights[t] masses[t, x] Fᵢ·Fⱼ, where F = amplitudes @ fields[mode, i, dim, x]."""
    modes, size, dim, points = fields.shape
    weights = (chunk.weights[:, None] * masses).T
    amplitudes = chunk.amplitudes
    few_modes = 2 * modes < len(amplitudes)
    if few_modes:
        squares = (amplitudes[:, :, None] * amplitudes[:, None]).reshape(len(amplitudes), -1)
    products = np.zeros((size, size))
    block = max(16, 2**16 // (modes * size * dim))  # points whose fields fit in the cache
    for start in range(0, points, block):
        part = slice(start, start + block)
        local = np.ascontiguousarray(fields[..., part].transpose(3, 0, 2, 1))
        local = local.reshape(len(local), modes, -1)
        if few_modes:  # sum over time first, into a matrix [mode, mode] for each point
            weighted = (weights[part] @ squares).reshape(-1, modes, modes) @ local
        else:
            local = amplitudes @ local
            weighted = weights[part, :, None] * local
        products += local.reshape(-1, size).T @ weighted.reshape(-1, size)
    return (products + products.T) / 2


def _fisher_information(series: Series, chunk: Chunk, u: Array) -> float:
    """Return this rank's part of the chunk's mean of ∫ |∇u|²/u dx."""
    sampling = series.sampling
    squares = (sampling.gradients(chunk.snapshots) ** 2).sum(axis=1)
    # Where u is no larger than its own errors, which negative values betray, the ratio is noise.
    floor = max(sampling.comm.allgather(max(1e-10 * u.max(initial=0), -3 * u.min(initial=0))))
    ratio = np.divide(squares, u, out=np.zeros_like(u), where=u > floor)
    return float(chunk.weights @ ratio @ sampling.weights)


def _energy_change(series: Series, pairs: Pairs, basis: Basis, breaks: Array) -> Array:
    """Return the changes from first to last snapshot of ½∫ u (Φᵢ∗u) and, last, of ∫ u log u.

    Both are taken at the mean of the two masses. A drift in mass would otherwise make them depend
    on the constant in Φ and on the unit of u.
    """
    sampling, last = series.sampling, series.times.size - 1
    with parallel.together(series.comm):
        ends = np.concatenate([sampling.snapshots(k, k + 1) for k in (0, last)])
    mass = series.integral(sampling.values(ends))
    if (mass > check_sign(series, sampling.values(ends))).all():  # else noise outweighs the mass
        ends *= mass.mean() / mass[:, None]
    r, weights = gauss(breaks, 8, longest=pairs.spectrum.balls.panel)
    gained = pairs.spectrum.pairs_within(pairs.power(ends[1:]) - pairs.power(ends[:1]), r)
    u = sampling.values(ends).clip(1e-300)
    entropy = series.integral(u * np.log(u))
    return np.r_[-(weights * gained) @ basis.matrix(r) / 2, entropy[1] - entropy[0]]
