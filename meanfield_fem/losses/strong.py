"""The strong loss: the equation's pointwise residual, for a smoothed density ũ.

    E(φ) = (1/T) ∫∫ | ∂ₜũ − νΔũ − ∇·[ũ (K∗ũ)] |² dx dt

ũ is a least-squares spline in time and in space. Cross-validation chooses the knots of both.
"""

import numpy as np
from scipy import linalg

from .. import parallel
from ..convolution.grid import GridSampling, derivative
from ..convolution.lattice import Convolution
from ..convolution.slabs import Slabs, along, flat
from ..core.bases import Basis, BSplines
from ..core.equations import NormalEquations, Unknown
from ..core.quadrature import gauss
from ..core.types import Array, Progress, silent
from .bumps import Bumps, uniform_splines
from .drifts import acting
from .pairs import Pairs
from .snapshots import Series
from .survey import Survey

MOST = 2500  # splines in space, on a mesh
SIZES = (2, 3, 4, 6, 8, 11, 15, 20, 28, 40)  # numbers of splines in time
CLEAN = 1e-5  # a closer fit than this is not worth more splines


def assemble(
    series: Series, basis: Basis, nu: float | None, progress: Progress = silent
) -> NormalEquations:
    """Return the normal equations, with a last row for ν if `nu` is None. Collective.

    The series must be sampled `pointwise`.
    """
    sampling, survey, lattice = series.sampling, Survey(series), series.sampling.lattice
    breaks = acting(sampling, basis.breaks)
    slabs, pairs = sampling.slabs, Pairs(series, breaks[-1])
    # Its fields stay on the rows, where differences can be taken.
    convolution = Convolution(lattice, basis, breaks, Slabs(lattice.shape, slabs.comm))
    splines, history = _smooth_in_time(series, survey, pairs)
    smooth = _smooth_in_space(series, survey, sampling.values(history), splines)
    slower, rates = splines.derivative()
    slopes = [
        derivative(n, wraps) / h
        for n, wraps, h in zip(lattice.shape, lattice.periodic, lattice.spacing, strict=True)
    ]
    nodes, weights = gauss(splines.breaks, 3)
    masses = survey.masses(history)
    gram = np.zeros((basis.size + 2, basis.size + 2))
    mine = parallel.share(nodes.size, series.across)
    for k in mine:
        now = splines(nodes[k])
        u, laplacian, *gradient = np.tensordot(now, smooth, 1)
        forces = convolution.forces(np.tensordot(now, masses, 1)[None])[0]
        sources = np.zeros_like(forces[:, 0])
        for axis, matrix in enumerate(slopes):
            sources += along([*[None] * axis, matrix], forces[:, axis], slabs.comm)
        terms = sampling.gather(slabs.to_window(sources)) * u
        for axis, slope in enumerate(gradient):
            terms += sampling.gather(slabs.to_window(forces[:, axis])) * slope
        change = slower(nodes[k]) @ rates @ smooth[:, 0]
        rows = np.vstack([terms, laplacian, change])
        gram += weights[k] / series.duration * (rows * sampling.weights) @ rows.T
        progress("assembling", (k + 1) / mine.stop)
    gram = parallel.total(gram, series.comm)
    if nu is not None:  # ν Δu joins ∂ₜu on the right side
        gram[-1] -= nu * gram[-2]
        gram[:, -1] -= nu * gram[:, -2]
        gram = np.delete(np.delete(gram, -2, 0), -2, 1)
    A, b = gram[:-1, :-1], gram[:-1, -1]
    unknown = Unknown(basis, pairs.exploration(), resolution=sampling.resolution)
    scalars = ("nu",) if nu is None else ()
    precision, T = series.comm.bcast(_precision(gram)), series.duration
    return NormalEquations(A, b, (unknown,), A / T, T, scalars=scalars, precision=precision)


def _smooth_in_time(series: Series, survey: Survey, pairs: Pairs) -> tuple[BSplines, Array]:
    """Return splines in t − t₀, and the coefficients [spline, coefficient] of u in them."""
    sampling, t = series.sampling, series.times - series.times[0]
    # Local means of u stand in for it, so that the whole series need not be held.
    probes = Bumps(series, max(survey.width, 3 * sampling.resolution), survey.inside, 200)
    moments = np.zeros((t.size, probes.size))
    with parallel.together(series.across):
        for chunk in series.chunks():
            pairs.add(chunk)
            moments[chunk.indices] = probes.moments(sampling.values(chunk.snapshots))
    moments = parallel.total(moments, series.comm)
    moments -= moments.mean(axis=0)
    options = []
    for size in (n for n in SIZES if n < max(t.size, 3)):
        degree = min(size - 1, 5)
        at = np.linspace(0, t.size - 1, size - degree + 1)
        splines = BSplines.on(np.interp(at, np.arange(t.size), t), degree)
        fit = linalg.pinv(values := splines(t))
        misfit = np.sum((moments - values @ (fit @ moments)) ** 2) + CLEAN**2 * np.sum(moments**2)
        options.append((misfit / max(t.size - size, 1) ** 2, splines, fit))
    _, splines, fit = options[series.comm.bcast(np.argmin([option[0] for option in options]))]
    history = np.zeros((splines.size, sampling.size))
    with parallel.together(series.across):
        for chunk in series.chunks():
            history += fit[:, chunk.indices] @ chunk.snapshots
    return splines, parallel.total(history, series.across)


def _smooth_in_space(series: Series, survey: Survey, u: Array, splines: BSplines) -> Array:
    """Return ũ, Δũ and ∇ũ, as [spline, 2 + dim, point], for u[spline, point]."""
    sampling = series.sampling
    mixing = np.linalg.qr(splines(series.times - series.times[0]), "r")
    spacing, best = max(2 * survey.width, 2 * sampling.resolution), None
    spacing = min(spacing, sampling.diameter / 6)
    while best is None or spacing >= 1.8 * sampling.resolution:
        if isinstance(sampling, GridSampling):
            fields, fitted = _fit_on_grid(sampling, u, spacing), spacing
        else:
            fields, fitted = _fit_on_mesh(series, survey, u, spacing)
        misfit = series.integral((mixing @ (u - fields[:, 0])) ** 2).sum()
        # Derivatives amplify the noise, so each spline is charged double.
        share = (sampling.resolution / fitted) ** sampling.lattice.dim
        score = series.comm.bcast(misfit / max(1 - 2 * share, 0.2) ** 2)
        if best is None or score < best[0]:
            best = score, fields, misfit
        spacing = 0 if fitted > spacing else fitted / 1.3  # no more splines can be had
    noise = len(u) * series.integral(survey.power) / sampling.resolution**sampling.lattice.dim
    if isinstance(sampling, GridSampling) and series.comm.bcast(best[2] > 4 * noise):
        # Any smoothing would remove more signal than noise, and finer splines ring at the walls.
        slopes = sampling.gradients(u)
        laplacian = sum(sampling.gradients(slopes[:, a])[:, a] for a in range(slopes.shape[1]))
        return np.concatenate([np.stack([u, laplacian], axis=1), slopes], axis=1)
    return best[1]


def _fit_on_grid(sampling: GridSampling, u: Array, spacing: float) -> Array:
    """Fit axis by axis, which puts no limit on the number of splines."""
    lattice, rules = sampling.lattice, []
    for n, h, wraps in zip(lattice.shape, lattice.spacing, lattice.periodic, strict=True):
        extent, design = h * (n - (not wraps)), []
        for order in range(3):
            cells, degree = max(round(extent / spacing), 1), min(5, n - 1)
            local, at, count = uniform_splines(
                h * np.arange(n), extent, cells, wraps, degree, order
            )
            design.append(np.zeros((n, count)))
            np.add.at(design[-1], (np.arange(n)[:, None], at), local)
        rules.append((design, linalg.pinv(design[0], rtol=1e-8)))
    u = u.reshape(len(u), *map(len, sampling.slabs.rows))
    shapes = along([fit for _, fit in rules], u, sampling.comm)

    def partial(axis: int, order: int) -> Array:
        matrices = [d[order * (a == axis)] for a, (d, _) in enumerate(rules)]
        return flat(along(matrices, shapes, sampling.comm))

    axes = range(lattice.dim)
    laplacian = np.sum([partial(a, 2) for a in axes], axis=0)
    return np.stack([partial(0, 0), laplacian, *(partial(a, 1) for a in axes)], axis=1)


def _fit_on_mesh(series: Series, survey: Survey, u: Array, spacing: float) -> tuple[Array, float]:
    """Fit by least squares in L², and return also the spacing that the knots were given."""
    bumps = Bumps(series, spacing, survey.inside, MOST)
    gram = bumps.gram(bumps.values)
    gram += 1e-12 * np.diag(np.diag(gram))
    moments = parallel.total(bumps.moments(u), series.comm)
    shapes = linalg.cho_solve(linalg.cho_factor(gram), moments.T).T
    fields = [shapes @ matrix for matrix in (bumps.values, bumps.laplacians, *bumps.slopes)]
    return np.stack(fields, axis=1), bumps.spacing


def _precision(gram: Array) -> float:
    """Return the relative residual that no kernel removes. As much again may hide in the fit."""
    norms = np.sqrt(np.diag(gram)).clip(1e-150)
    gram = gram / norms[:, None] / norms
    explained = gram[-1, :-1] @ linalg.pinvh(gram[:-1, :-1], rtol=1e-12) @ gram[:-1, -1]
    return float(np.sqrt(max(1 - explained, 1e-12)) / 3)
