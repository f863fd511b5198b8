"""Gaussian-process priors on φ, and the family of them that the evidence chooses from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np
from scipy import linalg

from ..core import checks
from ..core.equations import Unknown
from ..core.errors import InputError
from ..core.types import Array
from . import jumps
from .penalties import Candidate, check_strength

# Matérn correlations are a polynomial in z = √(2ν) d, times e^(−z).
_POLYNOMIALS = {0.5: [1.0], 1.5: [1.0, 1.0], 2.5: [1 / 3, 1.0, 1.0]}


@dataclass(frozen=True)
class Prior:
    """φ(r) = r^power · f(r), where f is a Matérn process with correlation length `length`.

    `smoothness` is 0.5, 1.5, 2.5, or infinity for a Gaussian correlation. An `odd` f is the odd
    part of a process on the whole line, so K is as smooth through 0 as elsewhere. With a `core`, f
    is a process in log(r + core), and the power is that of r + core (or their symmetric kin, if
    odd), which suits kernels that are steep at short range. With a `decay`, φ fades beyond that
    distance. `log_odds` is the log of the prior's weight in a family.
    """

    length: float
    smoothness: float = 2.5
    power: float = 0.0
    odd: bool = False
    core: float | None = None
    decay: float | None = None
    log_odds: float = 0.0

    def __post_init__(self) -> None:
        checks.number("length", self.length, positive=True)
        if self.smoothness not in (*_POLYNOMIALS, np.inf):
            raise InputError(f"smoothness is {self.smoothness}. Choose 0.5, 1.5, 2.5 or math.inf.")

    def factor(self, r: Array) -> Array:
        """Return L, shape (r.size, rank), such that φ(r) has the covariance L Lᵀ."""
        softened = np.hypot(r, self.core or 0) if self.odd else r + (self.core or 0)
        envelope = (softened / softened.max()) ** self.power
        if self.decay is not None:
            envelope = envelope / (1 + (r / self.decay) ** 6)
        if self.core is not None:
            r = np.arcsinh(r / self.core) if self.odd else np.log(r + self.core)
        points = tuple((r / self.length).tolist())
        return envelope[:, None] * _process(points, self.smoothness, self.odd)

    def __str__(self) -> str:
        kind = "Gaussian" if self.smoothness == np.inf else f"Matérn {self.smoothness:g}"
        words = [f"{kind} prior of length {self.length:.3g}"]
        words += ["odd"] * self.odd + [f"times r^{self.power:g}"] * (self.power != 0)
        words += [f"with a core of {self.core:.3g}"] if self.core is not None else []
        words += [f"fading beyond {self.decay:.3g}"] if self.decay is not None else []
        return ", ".join(words)


@lru_cache(maxsize=4)  # neighbours in a family often differ only in their power or decay
def _process(points: tuple[float, ...], smoothness: float, odd: bool) -> Array:
    """Return the factor of a Matérn process of unit length, or of its odd part."""
    x = np.array(points)
    correlation = _correlation(np.abs(x[:, None] - x), smoothness)
    if odd:
        correlation -= _correlation(x[:, None] + x, smoothness)
    factor, order, rank, _ = linalg.lapack.dpstrf(correlation, 1e-14, lower=True)
    return np.tril(factor[:, :rank])[np.argsort(order)]


def _correlation(distance: Array, smoothness: float) -> Array:
    if smoothness == np.inf:
        return np.exp(-np.minimum(distance**2 / 2, 50))
    z = np.minimum(np.sqrt(2 * smoothness) * distance, 60)
    return np.polyval(_POLYNOMIALS[smoothness], z) * np.exp(-z)


@dataclass(frozen=True)
class GaussianProcess:
    """The average over `priors` and their amplitudes, weighted by the evidence.

    By default the priors are a family scaled to the distances in the data. A `strength` given as a
    number or as `"lcurve"` fixes the amplitude instead.
    """

    priors: Sequence[Prior] | None = None
    strength: float | str = "evidence"

    def __post_init__(self) -> None:
        check_strength(self.strength)
        if self.priors is not None and not self.priors:
            raise InputError("priors is empty. List at least one Prior, or leave it out.")

    def candidates(self, unknown: Unknown, A: Array) -> list[Candidate]:
        made, key = _made.setdefault(unknown, {}), tuple(self.priors or ())
        if key not in made:
            made[key] = _candidates(unknown, key)
        return list(made[key])


# A fit solves for the same unknown many times, and the priors' factors cost as much as a solve.
_made: WeakKeyDictionary[Unknown, dict[tuple[Prior, ...], list[Candidate]]] = WeakKeyDictionary()


def _candidates(unknown: Unknown, priors: Sequence[Prior]) -> list[Candidate]:
    r, projection = unknown.basis.projection
    if jumps.positions(unknown.basis).size:
        return [
            candidate
            for p in priors or piecewise(unknown)
            for candidate in jumps.broken(unknown.basis, str(p), p.factor(r), p.log_odds)
        ]
    return [
        Candidate(str(p), projection @ p.factor(r), p.log_odds) for p in priors or family(unknown)
    ]


def family(unknown: Unknown, particles: bool = False) -> list[Prior]:
    """Return priors from rough to analytic and from short to long, that grow, fade or have a core.

    The data are nearly blind close to r = 0, so the evidence cannot punish a prior for being wild
    there. Those that let φ(0) differ from 0, and still more those with a steep core, therefore
    start at low odds.

    Data with no resolution are `particles`, which also get rough priors of short range. They show
    only a few features of a short kernel, and a smooth prior would claim to know what lies between.
    """
    rho = unknown.exploration
    typical = float(rho.quantile(0.68))
    priors = list(_family(typical, unknown.resolution, float(rho.support[0])))
    if particles or not unknown.resolution:
        priors += [
            Prior(length * decay, smoothness, odd=True, decay=decay)
            for decay in (typical / 8, typical / 4, typical / 2)
            for length, smoothness in [(2, 0.5), (0.5, 1.5)]
        ]
    return priors


@lru_cache(maxsize=4)  # a fit asks for the same family several times
def _family(typical: float, resolution: float, nearest: float) -> list[Prior]:
    finest = resolution or typical / 30
    lengths: dict[float, list[float]] = {
        0.5: [4],
        1.5: [0.5, 2, 8],
        2.5: [0.25, 0.5, 1, 2, 8],
        np.inf: list(2 ** np.arange(-3, 2.1, 0.5)),
    }
    priors = [
        Prior(typical * length, smoothness, power, odd, log_odds=odds)
        for smoothness in lengths
        for length in lengths[smoothness]
        for power, odd, odds in [(0, True, 0), (1, False, 0), (0, False, -4)]
    ]
    lengths = {0.5: [2], 1.5: [0.5, 2], 2.5: [0.25, 1], np.inf: [0.25, 0.5, 1]}
    priors += [
        Prior(typical * length, smoothness, odd=True, decay=typical * decay)
        for smoothness in lengths
        for length in lengths[smoothness]
        for decay in (1, 2)
    ]
    priors += [
        Prior(typical * length * decay, np.inf, odd=odd, decay=typical * decay, log_odds=odds)
        for length in (0.25, 0.5, 1)
        for decay, odd, odds in [(0.5, True, 0), (0.5, False, -3), (1, False, -3)]
    ]
    for length, smoothness in [(1, 2.5), (3, 2.5), (1, np.inf), (2, np.inf)]:
        priors += [Prior(length, smoothness, odd=True, core=0.3 * typical)]
        priors += [
            Prior(length, smoothness, power, odd=True, core=finest * core, log_odds=-10)
            for power in (-1, -2)
            for core in (2, 4, 8)
        ]
    # Sums of exponentials, as in Morse's potential, are smooth in log(r + core) but not odd.
    priors += [
        Prior(length, smoothness, power, core=core * typical, log_odds=-4)
        for length, smoothness in [(2, 2.5), (0.5, np.inf), (1, np.inf)]
        for power, core in [(0, 0.3), (0, 1), (-2, 1)]
    ]
    if not resolution and nearest > 0:
        # Particles show φ down to their closest approach, which may be decades below the typical.
        priors += [
            Prior(length, smoothness, power, odd=True, core=nearest / 2, log_odds=-6)
            for length, smoothness in [(1, 2.5), (8, 2.5), (0.5, np.inf)]
            for power in (-1, -2, -3, -7)
        ]
    # At even odds the rough priors make the bands of smooth kernels wider than their errors.
    return [replace(p, log_odds=p.log_odds - 0.6 * (p.smoothness < np.inf)) for p in priors]


def piecewise(unknown: Unknown) -> list[Prior]:
    """Return a shorter family, for the pieces of a kernel that jumps."""
    typical = float(unknown.exploration.quantile(0.68))
    core = 4 * (unknown.resolution or typical / 30)
    shapes = [(0.25, np.inf), (0.5, np.inf), (1, np.inf), (4, np.inf), (1, 2.5), (2, 1.5)]
    return [
        *(Prior(typical * length, smoothness, odd=True) for length, smoothness in shapes),
        *(Prior(typical * length, np.inf, log_odds=-2) for length in (1, 8)),
        Prior(typical / 8, np.inf, odd=True, decay=typical / 2),
        Prior(2, 2.5, core=0.3 * typical, log_odds=-4),
        Prior(1, 2.5, -2, odd=True, core=core, log_odds=-10),
        *hard_cores(unknown),
    ]


def hard_cores(unknown: Unknown) -> list[Prior]:
    """Return priors like a high inverse power of r, if pairs keep their distance."""
    nearest = unknown.exploration.support[0]
    apart = nearest > unknown.exploration.quantile(0.68) / 20
    shapes = [(0.5, np.inf), (1, 2.5)] * int(apart)
    return [Prior(*shape, -7, odd=True, core=nearest / 2) for shape in shapes]
