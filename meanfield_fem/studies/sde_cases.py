"""First-order particle systems with a known kernel, on which rates can be measured.

The two named ones are Lu, Maggioni and Tang's (arXiv 2007.15174), who write φ = rψ and ν = σ²/2.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from .. import parallel
from ..core import checks
from ..core.errors import InputError
from ..core.exploration import Exploration
from ..core.trajectories import Trajectories
from ..core.types import Array, Kernel
from ..particles.simulation import simulate


@dataclass(frozen=True, eq=False)
class SDECase:
    """dXᵢ = (1/N) Σⱼ K(Xⱼ − Xᵢ) dt + σ dBᵢ, observed at every Euler–Maruyama step.

    `start(rng, shape)` draws positions of the shape (run, particle, dim). `smoothness` and
    `constant` are s and C in the rule n = C (M/log M)^(1/(2s+1)).
    """

    kernel: Kernel
    start: Callable[[np.random.Generator, tuple[int, int, int]], Array]
    sigma: float
    step: float
    duration: float
    particles: int = 10
    dim: int = 1
    smoothness: int = 2
    constant: float = 30.0
    name: str = "your case"
    published: Mapping[float, tuple[float, float]] = field(default_factory=dict)
    """For each σ, the slope in M and the absolute error at M = 1024."""

    def __post_init__(self) -> None:
        if not (callable(self.kernel) and callable(self.start)):
            raise InputError("kernel and start must be functions: kernel(r), start(rng, shape).")
        for name in ("sigma", "step", "duration", "constant"):
            vars(self)[name] = checks.number(name, getattr(self, name), positive=True)
        for name, least in [("particles", 2), ("dim", 1), ("smoothness", 1)]:
            checks.integer(name, getattr(self, name), least)
        if self.duration < self.step:
            raise InputError(f"duration = {self.duration:g} is under one step of {self.step:g}.")

    @property
    def title(self) -> str:
        return f"{self.name}, σ = {self.sigma:g}"

    @property
    def times(self) -> Array:
        return self.step * np.arange(round(self.duration / self.step) + 1)

    def paths(self, runs: int, *seed: int, every: int = 1) -> Trajectories:
        """Simulate on this rank alone, and keep one step in `every`."""
        rng = np.random.default_rng([checks.integer("seed", part, 0) for part in seed])
        start = self.start(rng, (runs, self.particles, self.dim))
        nu, noise = self.sigma**2 / 2, int(rng.integers(2**62))
        times = self.times[::every]
        return simulate(self.kernel, start, times, nu, noise, step=self.step, comm=parallel.SELF)

    def exploration(self, seed: int, runs: int = 2048) -> Exploration:
        """Return ρ, from runs that no estimator sees."""
        runs = int(np.clip(2e5 / self.particles**2, 2, runs))
        x = self.paths(runs, seed, 0, 1, every=-(-self.times.size // 101)).positions
        i, j = np.triu_indices(self.particles, 1)
        r = np.array([np.linalg.norm(run[:, i] - run[:, j], axis=-1) for run in x])
        counts, edges = np.histogram(r, 4000, (0, r.max()))
        return Exploration((edges[1:] + edges[:-1]) / 2, counts.astype(float))


def opinion_kernel(r: Array) -> Array:
    """ψ is 0.4, then 1 from 1/√2, then 0 from 1, with cosine ramps 0.1 wide between."""

    def ramp(centre: float) -> Array:
        return (1 + np.sin(10 * np.pi * np.clip(r - centre, -0.05, 0.05))) / 2

    return r * (0.4 + 0.6 * ramp(0.5**0.5) - ramp(1.0))


def lennard_jones_kernel(r: Array) -> Array:
    """ψ = (8/3)(r⁻⁴ − r⁻¹⁰), continued smoothly below 0.95 by a·exp(−b r¹²)."""
    join = 0.95
    b = (4 * join**-5 - 10 * join**-11) / (join**-4 - join**-10) / (12 * join**11)
    outer, inner = np.maximum(r, join), np.minimum(r, join)
    return r * 8 / 3 * (outer**-4 - outer**-10) * np.exp(b * (join**12 - inner**12))


CASES = {
    "opinion": SDECase(
        opinion_kernel,
        lambda rng, shape: rng.uniform(0, 8, shape),
        sigma=0.1,
        step=0.01,
        duration=5,
        smoothness=1,
        constant=40,
        name="opinion",
        published={0.1: (0.33, 0.032), 0.5: (0.35, 0.14)},
    ),
    "lennard-jones": SDECase(
        lennard_jones_kernel,
        lambda rng, shape: rng.standard_normal(shape),
        sigma=0.05,
        step=0.001,
        duration=0.5,
        dim=2,
        name="Lennard-Jones",
        published={0.05: (0.39, 0.033), 0.25: (0.41, 0.16)},
    ),
}


def chosen(case: str | SDECase, **changes: float | None) -> SDECase:
    """Return the case of that name, or the one given, with the changes that are not None."""
    if not isinstance(case, SDECase):
        case = CASES[checks.choice("case", case, CASES)]
    given: dict = {name: value for name, value in changes.items() if value is not None}
    return replace(case, **given)
