"""The mean-field equation and its tangents, on cosine series.

Each mode w of u obeys d/dt ∫ u w = −ν |k|² ∫ u w − ∫ u ∇w·(K∗u). That holds for a cloud of points
too, so the series need not resolve u: its low modes are right as long as it resolves K∗u.
Diffusion is integrated exactly, and the rest by the classical Runge–Kutta rule.
"""

import numba
import numpy as np
from scipy.interpolate import CubicSpline

from ... import parallel
from ...core.bases import Basis
from ...core.errors import SolverError
from ...core.types import Array
from .cosines import Cosines, Forces, analyse, synthesise
from .law import Law

COURANT = 2.6  # the rule is stable up to 2.8
BLOCK = 2**18  # numbers in the tangents that move together, so that they stay in the cache
MOST_STEPS = (4000, 600, 150)  # beyond one for each snapshot, by dimension


def forces_of(
    law: Law,
    box: Cosines,
    reach: float,
    basis: Basis | None = None,
    length: float = 1.0,
    strength: float = 1.0,
) -> Forces:
    """Return the forces of the law's kernel, and then of those that drive the tangents.

    The box is measured in units of `length`, and φ and its coefficients in units of `strength`.
    """

    def kernels(r: Array) -> Array:
        own = law.kernel(length * r)[:, None] / strength
        if basis is None:
            return own
        return np.hstack([own, law.directions(basis, length * r)[:, :-1], own])

    band = 0.75 if basis is None else 0.5  # tangents only steer the steps and size the bands
    return Forces(box, kernels, law.breaks(reach, basis) / length, band)


class Flow:
    """Moves a block [j, *mode], whose first row is u and whose others are tangents.

    The first kernel of the `forces` acts. Of all the tangents, the first `driven` are those in the
    multiples of the other kernels and then in ν, and the rest have no source. It moves the `rows`.
    A lump with less than the share `faint` of the mass moves no faster than the rest.
    """

    def __init__(
        self,
        box: Cosines,
        forces: Forces,
        nu: float,
        rows: range = range(0),
        driven: int = 0,
        faint: float = 1e-4,
    ) -> None:
        self._box, self._forces, self._nu, self._faint = box, forces, nu, faint
        self._dtype: type = np.float32 if rows else np.float64  # tangents need no more
        kernel, others = np.split(forces.multipliers, [1])
        self._kernel = kernel.astype(self._dtype)
        self._others = others[rows.start : rows.stop].astype(self._dtype)
        self._viscous = len(self._others) + 1 if len(others) in rows and driven > len(others) else 0
        self._squares = box.squares.astype(self._dtype)
        self._steps = 0

    @staticmethod
    def blocks(tangents: np.ndarray, least: int) -> list[range]:
        """Return the rows of tangents[j, *mode] that should move together."""
        count = min(max(tangents.size // BLOCK + 1, least), len(tangents))
        return [parallel.part(len(tangents), k, count) for k in range(count)]

    def through(self, block: np.ndarray, times: Array) -> np.ndarray:
        """Return the blocks [time, j, *mode] at all the times, from that at the first."""
        block = block.astype(self._dtype)
        # Snapshots that lie closer than this, and than a step, are interpolated.
        longest = min(
            np.ptp(times) / (8 if len(block) == 1 else 4),
            self._box.spacing**2 / (2 * self._nu + 1e-300),
        )
        t, reached, blocks = times[0], [0], [block]
        while t < times[-1]:
            first, rate = self._rate(block)
            k = np.searchsorted(times, t + min(longest, COURANT / rate), "right") - 1
            k = max(k, reached[-1] + 1)
            count = np.ceil((times[k] - t) * rate / COURANT)
            self._steps += count > 1
            if not self._steps + count < MOST_STEPS[self._box.dim - 1]:
                raise SolverError("The kernel moves the mass too fast to simulate.")
            step = float((times[k] - t) / count)  # a NumPy float would widen the block
            block, t = self._step(block, first, step, rate), t + step
            if count == 1:
                t, reached, blocks = times[k], [*reached, k], [*blocks, block]
        if len(reached) == times.size:
            return np.array(blocks)
        weights = CubicSpline(times[reached], np.eye(len(reached)))(times)
        return np.tensordot(weights.astype(self._dtype), np.array(blocks), 1)

    def _step(self, block: np.ndarray, first: np.ndarray, step: float, rate: float) -> np.ndarray:
        # What the flow carries to the end of the series is absorbed, or it would come back.
        decay = self._nu * self._box.squares + rate * self._box.edge
        half: np.ndarray = np.exp(-np.minimum(decay * step / 2, 15)).astype(self._dtype)
        block, first = half * block, half * first
        second = self._rate(block + step / 2 * first)[0]
        third = self._rate(block + step / 2 * second)[0]
        fourth = self._rate(half * (block + step * third))[0]
        return half * (block + step / 6 * (first + 2 * (second + third))) + step / 6 * fourth

    def _rate(self, block: np.ndarray) -> tuple[np.ndarray, float]:
        """Return ∂ₜ of the block, less its diffusion, and the fastest rate of the transport."""
        fields = synthesise(block, self._box.values)
        potentials = self._forces.transform(fields)
        sources = self._others * potentials[0]
        potentials *= self._kernel
        potentials[1 : len(sources) + 1] += sources
        gradient = self._forces.gradient(potentials)
        speed = np.abs([flux[..., 0] for flux in gradient]).sum(axis=0) + 1e-30
        # Where there is no mass the speed is capped, or the box's corners would set the step.
        smooth = self._box.blurred(block[0], 2)
        held = smooth > self._faint * smooth.sum() * 0.4**self._box.dim
        fastest = float(speed.max(where=held, initial=1e-30))
        caps = np.minimum(fastest / speed, 1).ravel()
        change = np.zeros_like(block)
        for flux, test in zip(gradient, self._box.gradient, strict=True):
            _carry(flux.reshape(caps.size, -1), fields.reshape(caps.size, -1), caps)
            change -= analyse(flux, test)
        if self._viscous:
            change[self._viscous] -= self._squares * block[0]
        return change, np.pi * fastest / self._box.spacing


@numba.njit(cache=True)
def _carry(forces: np.ndarray, fields: np.ndarray, caps: np.ndarray) -> None:
    """Turn forces[cell, j] into fluxes: cap × u × force for j = 0, and then its tangents."""
    for n in range(len(caps)):
        u, force = caps[n] * fields[n, 0], forces[n, 0]
        capped = caps[n] * force
        for j in range(forces.shape[1]):
            forces[n, j] = u * forces[n, j] + capped * fields[n, j]
        forces[n, 0] = u * force
