"""The weak loss: the equation tested against compactly supported functions θ(t) ψ(x).

    ∫ θ d/dt ∫ ψ u dx dt + ν ∫∫ θ ∇ψ·∇u dx dt + Σᵢ cᵢ ∫∫ θ u ∇ψ·(Kᵢ∗u) dx dt = 0

These rows are weighted by the inverse of their covariance, which the noise in u gives them.
"""

from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from .. import parallel
from ..convolution.lattice import Convolution
from ..core.bases import Basis, BSplines
from ..core.equations import NormalEquations, Unknown
from ..core.quadrature import gauss, interpolation
from ..core.types import Array, Kernel, Progress, silent
from .bumps import Bumps
from .drifts import acting, convolving, drifts
from .pairs import Pairs
from .snapshots import Series
from .survey import Survey

MOST = 500  # functions of space, whose covariance is dense
PROBES = 24  # draws of noise that are sent through the convolution
SHAPES = 4  # of the error of the rule in time
COHERENCE = 30.0  # errors of discretisation are smooth, so a fit hides all but 1/this of them


@dataclass(frozen=True)
class Residual:
    """How far a kernel is from explaining the data, without simulating."""

    misfit: float
    """The weak residual over the equation's largest term, and the greatest change in mass."""
    noise: float
    """The misfit to expect of the true kernel, from the data's noise and the time step."""
    noise_level: float
    """The noise's standard deviation over the root mean square of u."""
    times: Array
    """The middle of each window."""
    sides: tuple[Array, Array]
    """The change of ∫ ψ u [window, bump] in the data, and what the model's fluxes bring."""


def residual(series: Series, kernel: Kernel, breaks: Array, nu: float) -> Residual:
    """Test φ, smooth between `breaks` from 0 to its reach, against the data. Collective."""
    sampling, survey = series.sampling, Survey(series)
    bumps = Bumps(series, max(1.5 * survey.width, 4 * sampling.resolution), survey.inside, MOST)
    convolution = convolving(sampling, kernel, np.asarray(breaks, float))
    change, mean, doubt = _windows(series.times, 6)
    terms, masses = _integrate(series, survey, bumps, convolution, change, np.r_[mean, doubt])
    moved, (diffusion, drift) = terms[0], terms[1].transpose(2, 0, 1)[::-1]
    flux, count = nu * diffusion + drift, len(change)
    size = max(*map(np.linalg.norm, (moved, nu * diffusion[:count], drift[:count])), 1e-300)
    variance = (
        np.sum(change**2) * np.trace(bumps.gram(bumps.values, survey.power))
        + np.sum(mean**2) * np.trace(_flux_covariance(series, survey, bumps, convolution, nu))
        + np.sum(flux[count:] ** 2)
    )
    # A window smooths over one bad snapshot, so the constant function tests each on its own.
    mass = max(abs(np.median(masses)), 1e-300)
    lost = np.abs(masses - np.median(masses)).max() / mass
    scatter = np.sqrt(2 * np.log(2 * masses.size) * series.integral(survey.power)) / mass
    return Residual(
        float(np.hypot(np.linalg.norm(moved + flux[:count]) / size, lost)),
        float(np.hypot(np.sqrt(variance) / size, scatter)),
        survey.noise_level,
        mean @ series.times / mean.sum(axis=1),
        (moved, -flux[:count]),
    )


def assemble(
    series: Series, basis: Basis, nu: float | None, progress: Progress = silent
) -> NormalEquations:
    """Return the normal equations, with a last row for ν if `nu` is None. Collective."""
    sampling, survey = series.sampling, Survey(series)
    bumps = Bumps(series, max(survey.width / 2, 2 * sampling.resolution), survey.inside, MOST)
    breaks = acting(sampling, basis.breaks)
    convolution = convolving(sampling, basis, breaks)
    pairs = Pairs(series, breaks[-1])
    change, mean, doubt = _windows(series.times, 24 if sampling.lattice.dim == 1 else 10)
    # In these combinations of the windows, rows of different windows have independent noise.
    rates, mixing = linalg.eigh(change @ change.T, mean @ mean.T)
    change, mean = mixing.T @ change, mixing.T @ mean
    rules = change, np.r_[mean, doubt]
    (moved, flows), _ = _integrate(series, survey, bumps, convolution, *rules, pairs, progress)
    G, errors = np.split(flows, 2)
    y = -moved
    if nu is not None:
        G, y = G[..., :-1], y - nu * G[..., -1]
    unknown = Unknown(basis, pairs.exploration())

    direct = rates[:, None, None] * bumps.gram(bumps.values, survey.power)
    # What noise does not explain is taken for an error in the flux, of variance ∝ u.
    u = np.abs(survey.u).mean(axis=0)
    u += 1e-4 * parallel.greatest(u.max(initial=1e-100), sampling.comm)
    shape = sum(bumps.gram(slope, u) for slope in bumps.slopes)
    shape += 1e-6 * np.diag(np.diag(shape)) + bumps.gram(bumps.values, u) / bumps.spacing**2 / 100
    level = 1e-4 * (np.sum(y**2) + 1e-200) / np.trace(shape) / len(y)
    least, covariance, slips = 1e-8 * level, direct, np.zeros((*y.shape, 0))
    for _ in range(3):  # the covariance depends on φ, so a rough fit and it take turns
        c = _pilot(*_whiten(G, y, covariance + level * shape, slips), unknown)
        c = sampling.comm.bcast(np.r_[c, [] if nu is None else nu])
        pilot = convolving(sampling, lambda r, c=c: basis.matrix(r) @ c[:-1], breaks)  # type: ignore[misc]
        covariance = direct + _flux_covariance(series, survey, bumps, pilot, c[-1])
        slips = _slips(errors @ c, mixing)
        level, ratio = _excess(y - G @ c[: G.shape[-1]], covariance, shape, slips, least)
    J, z = _whiten(G, y, covariance + min(ratio, COHERENCE) ** 2 * level * shape, slips)
    A, b = series.comm.bcast((J.T @ J / series.duration, J.T @ z / series.duration))
    return NormalEquations(
        A,
        b,
        (Unknown(basis, unknown.exploration, resolution=sampling.resolution),),
        A / series.duration,
        series.duration,
        calibrated=True,
        scalars=("nu",) if nu is None else (),
    )


def _windows(times: Array, most: int) -> tuple[Array, Array, Array]:
    """Return rules [window, time] for ∫ θ f′ dt, for ∫ θ f dt, and for the latter's error.

    Each θ is constant between snapshots, so that the first rule is exact.
    """
    steps, count = np.diff(times), times.size - 1
    windows = np.eye(count) if count <= most else BSplines(count, most, 2)(np.arange(count) + 0.5).T
    nodes, weights = gauss(times, 3)
    sums = sparse.csr_array((weights, np.arange(nodes.size), 3 * np.arange(count + 1)))
    # Where the times are too uneven for a rule of high order, it would amplify the noise.
    for points in sorted({min(n, times.size) for n in (6, 4, 2)}, reverse=True):
        rule = sums @ interpolation(times, nodes, points)
        if (abs(rule).sum(axis=1) < 3 * steps).all():
            break
    rough = sums @ interpolation(times, nodes, points - 1)
    return -np.diff(windows, prepend=0, append=0), windows @ rule, windows @ (rule - rough)


def _integrate(
    series: Series,
    survey: Survey,
    bumps: Bumps,
    convolution: Convolution,
    change: Array,
    mean: Array,
    pairs: Pairs | None = None,
    progress: Progress = silent,
) -> tuple[tuple[Array, Array], Array]:
    """Return the time term [window, bump], the others [window, bump, kernel and ν], and masses."""
    sampling, size = series.sampling, convolution.size
    moved, masses = np.zeros((len(change), bumps.size)), np.zeros(series.times.size)
    flows = np.zeros((len(mean), size + 1, bumps.size))
    with parallel.together(series.across):
        for chunk in series.chunks(fields=size * sampling.lattice.dim):
            if pairs is not None:
                pairs.add(chunk)
            at, u = slice(chunk.indices.start, chunk.indices.stop), sampling.values(chunk.snapshots)
            masses[at] = u @ sampling.weights
            moved += bumps.moments(change[:, at] @ u)
            flows[:, -1] += bumps.outflows(sampling.gradients(mean[:, at] @ chunk.snapshots))
            amplitudes, modes = survey.denoised(chunk)
            fields = drifts(sampling, convolution, survey.masses(modes), chunk.room)
            for rule, fluxes in _fluxes(mean[:, at], u, amplitudes, fields):
                out = bumps.outflows(fluxes.reshape(len(fluxes) * size, *fields.shape[2:]))
                flows[:, :-1] += (rule @ out.reshape(len(fluxes), -1)).reshape(len(rule), size, -1)
            progress("assembling", chunk.indices.stop / series.times.size)
    moved, flows, masses = (parallel.total(part, series.comm) for part in (moved, flows, masses))
    return (moved, flows.transpose(0, 2, 1)), masses


def _fluxes(
    mean: Array, u: Array, amplitudes: Array, fields: Array
) -> Iterator[tuple[Array, Array]]:
    """Yield rules [window, j] and fluxes [j, kernel, dim, point] that add up to the means of u F.

    F = amplitudes @ fields. The fluxes are those of windows or of snapshots, whichever are fewer.
    """
    windows = np.flatnonzero(mean.any(axis=1))
    step = max(-(-8 // fields.shape[1]), 2**18 // max(fields[0].size, 1))
    for j in range(0, min(windows.size, len(u)), step):
        if windows.size < len(u):
            some = windows[j : j + step]
            fluxes = np.empty((some.size, *fields.shape[1:]))
            for flux, rule in zip(fluxes, mean[some], strict=True):
                np.einsum("mx,mkax->kax", (amplitudes.T * rule) @ u, fields, out=flux)
            yield np.eye(len(mean))[:, some], fluxes
        else:
            fluxes = np.tensordot(amplitudes[j : j + step], fields, 1)
            fluxes *= u[j : j + step, None, None]
            yield mean[:, j : j + step], fluxes


def _flux_covariance(
    series: Series, survey: Survey, bumps: Bumps, convolution: Convolution, nu: float
) -> Array:
    """Return the covariance of ∫ ∇ψ·(ν∇ε + ε K∗u + u K∗ε) dx, with its terms held independent."""
    sampling = series.sampling
    drift = drifts(sampling, convolution, survey.masses(survey.snapshots))[:, 0]
    covariance = nu**2 * bumps.gram(bumps.laplacians, survey.power)
    for slope, square in zip(bumps.slopes, (drift**2).mean(axis=0), strict=True):
        covariance += bumps.gram(slope, square * survey.power)
    fields = drifts(sampling, convolution, survey.noise(PROBES))[:, 0]
    for u in survey.u:
        flows = parallel.total(bumps.outflows(fields * u), sampling.comm)
        covariance += flows.T @ flows / (PROBES * len(survey.u))
    return covariance


def _slips(errors: Array, mixing: Array) -> Array:
    """Return the ways [row, bump, way] in which the rule in time may err, at their likely sizes.

    Each window errs on its own, in a few of the shapes that errors[window, bump] have.
    """
    _, sizes, shapes = np.linalg.svd(errors, full_matrices=False)
    shapes = shapes[:SHAPES] * np.sqrt(sizes[:SHAPES, None] / max(sizes[0], 1e-300))
    slips = np.einsum("mr,m,ks->rsmk", mixing, 3 * np.linalg.norm(errors, axis=1), shapes)
    return slips.reshape(*errors.shape, -1)


def _discount(rows: Array, slips: Array) -> Array:
    """Whiten rows[n, ...] whose errors have the covariance I + slips slipsᵀ."""
    directions, sizes, _ = np.linalg.svd(slips, full_matrices=False)
    return rows - (directions * (1 - 1 / np.hypot(1, sizes))) @ (directions.T @ rows)


def _whiten(G: Array, y: Array, covariance: Array, slips: Array) -> tuple[Array, Array]:
    """Return the rows of all windows, combined so as to have independent errors of variance 1."""
    rows = np.concatenate([G, y[..., None], slips], axis=-1)
    for block, matrix in zip(rows, covariance, strict=True):
        factor = linalg.cholesky(matrix + 1e-12 * np.diag(np.diag(matrix)), lower=True)
        block[:] = linalg.solve_triangular(factor, block, lower=True)
    rows = _discount(*np.hsplit(rows.reshape(y.size, -1), [G.shape[-1] + 1]))
    return rows[:, :-1], rows[:, -1]


def _pilot(J: Array, y: Array, unknown: Unknown) -> Array:
    """Return a ridge fit in L²(dr), whose strength generalised cross-validation chooses."""
    basis = unknown.basis
    scale = np.sqrt(np.diag(basis.gram(*gauss(basis.breaks, 4)))).clip(1e-150)
    if J.shape[1] > basis.size:  # ν is all but free
        seen = np.linalg.norm(J[:, :-1] / scale) + 1e-150
        scale = np.r_[scale, np.linalg.norm(J[:, -1]) / seen / 100 + 1e-150]
    left, singular, right = np.linalg.svd(J / scale, full_matrices=False)
    data = y @ left
    strengths = (singular[0] * np.geomspace(1e-8, 1, 50)[:, None]) ** 2 + 1e-300
    damping = strengths / (singular**2 + strengths)
    misfit = damping**2 @ data**2 + np.sum((y - left @ data) ** 2)
    freedom = (y.size - 1.4 * (1 - damping).sum(axis=1)).clip(1e-3)
    best = strengths[np.argmin(misfit / freedom**2)]
    return (singular * data / (singular**2 + best)) @ right / scale


def _excess(
    misfit: Array, covariance: Array, shape: Array, slips: Array, least: float
) -> tuple[float, float]:
    """Return the least multiple of `shape` that the misfit calls for, and χ² per row without it."""
    values, vectors = zip(*(linalg.eigh(matrix, shape) for matrix in covariance), strict=True)
    rows = np.dstack([misfit, slips])
    rows = np.concatenate([v.T @ block for v, block in zip(vectors, rows, strict=True)])

    def score(level: float) -> float:
        scaled = rows / np.sqrt(np.concatenate(values).clip(0) + level)[:, None]
        return float(np.mean(_discount(scaled[:, 0], scaled[:, 1:]) ** 2))

    levels = least * np.geomspace(1, 1e14, 63)
    return float(levels[bisect(levels[:-1], -2.0, key=lambda v: -score(v))]), max(
        score(least) / 2, 1
    )
