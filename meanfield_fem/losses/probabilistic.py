"""The probabilistic loss: the expected log-likelihood of the McKean–Vlasov process.

    Aᵢⱼ = (1/T) ∫∫ (Kᵢ∗u)·(Kⱼ∗u) u dx dt
    bᵢ  = −(1/2T) [∫ u (Φᵢ∗u) dx]₀ᵀ − (ν/T) ∫∫ ∇u·(Kᵢ∗u) dx dt

An unknown ν is one more coefficient, that of the field ∇u/u.
"""

import numpy as np

from .. import parallel
from ..convolution.lattice import Convolution
from ..convolution.sampling import Sampling
from ..convolution.slabs import Slabs, within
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
    sampling, team = series.sampling, series.team
    breaks = acting(sampling, basis.breaks)
    slabs, mine = sampling.slabs, slice(None)
    if team.size > 1:  # a grid's points are its lattice, of which each rank takes some rows
        slabs = Slabs(sampling.lattice.shape, team)
        row = sampling.weights.size // sampling.lattice.shape[0]
        mine = slice(row * slabs.window[0].start, row * slabs.window[0].stop)
    weights = sampling.weights[mine]
    convolution = Convolution(sampling.lattice, basis, breaks, slabs)
    pairs = Pairs(series, breaks[-1])
    A = np.zeros((basis.size + 1, basis.size + 1))
    accuracy = Accuracy(series)
    with parallel.together(series.across):
        for chunk in series.chunks(basis.size * sampling.lattice.dim, team):
            pairs.add(chunk, team)
            if team.rank == 0:
                accuracy.add(chunk)
            masses = sampling.sources(chunk.modes)
            masses = masses[within(slabs.window)] if slabs and team.size > 1 else masses
            fields = drifts(sampling, convolution, masses, weights.size)
            u = sampling.values(chunk.snapshots)[:, mine]
            A[:-1, :-1] += _products(fields, chunk, u * weights)
            slopes = sampling.gradients((chunk.amplitudes.T * chunk.weights) @ chunk.snapshots)
            slopes = (slopes[..., mine] * weights).reshape(len(fields), -1, 1)
            A[-1, :-1] += (fields.reshape(len(fields), basis.size, -1) @ slopes).sum(axis=(0, 2))
            del fields  # before the next chunk's are made
            if nu is None:
                A[-1, -1] += _fisher_information(_pointwise(series), chunk, team)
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


def _pointwise(series: Series) -> Sampling:
    """Return a sampling whose values are those of u itself, as nonlinear integrands need."""
    return getattr(series.sampling, "fine", series.sampling)


def _fisher_information(sampling: Sampling, chunk: Chunk, team: parallel.Comm) -> float:
    """Return this rank's part of the chunk's mean of ∫ |∇u|²/u dx."""
    mine = parallel.share(len(chunk.indices), team)
    step = max(1, 2**20 // max(sampling.weights.size, 1))
    blocks = [slice(k, min(k + step, mine.stop)) for k in mine[::step]]
    floor = information = 0.0
    # Where u is no larger than its own errors, which negative values betray, the ratio is noise.
    for u in (sampling.values(chunk.snapshots[block]) for block in blocks):
        floor = max(floor, 1e-10 * float(u.max(initial=0)), -3 * float(u.min(initial=0)))
    for comm in sampling.comm, team:
        floor = float(np.max(comm.allgather(floor)))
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
    sampling, last = series.sampling, series.times.size - 1
    with parallel.together(series.comm):
        ends = np.concatenate([sampling.snapshots(k, k + 1) for k in (0, last)])
    mass = series.integral(u := sampling.values(ends))
    if (mass > check_sign(series, u)).all():  # else noise outweighs the mass
        ends *= mass.mean() / mass[:, None]
    r, weights = gauss(breaks, 8, longest=pairs.spectrum.balls.panel)
    change = pairs.power(ends[1:]) - pairs.power(ends[:1])
    gained = pairs.spectrum.pairs_within(change, r, series.comm)
    fine = _pointwise(series)
    u = fine.values(ends).clip(1e-300)
    entropy = parallel.total(u * np.log(u) @ fine.weights, fine.comm)
    return np.r_[-(weights * gained) @ basis.matrix(r) / 2, entropy[1] - entropy[0]]
