"""Telling a blow-up from a peak that is merely too narrow for the mesh."""

from typing import Any

import numpy as np

from ..core.types import Array
from ..parallel import total
from .galerkin import Galerkin


class BlowUp:
    """Watches for mass that has gathered within a few nodes, and that nothing can hold apart.

    With φ ≈ c rᵃ near 0, a mass m of radius r shrinks to a point in finite time if a < 1 when
    ν = 0, and otherwise if a ≤ −1 and m r φ(r) > 2dν, by the virial identity. For Keller–Segel in
    the plane that is m > 8πν. Other kernels never blow up, however narrow their peaks.
    """

    def __init__(self, galerkin: Galerkin, nu: float, mass: float, peak: float) -> None:
        self._galerkin, self._first_peak = galerkin, peak
        self._strength, self._power = galerkin.interaction.strength, galerkin.interaction.power
        self._critical = 2 * galerkin.domain.dim * nu
        self._possible = self._strength > 0 and self._power < (-0.999 if nu else 0.999)
        if nu and self._power > -1.001:
            self._possible &= mass * self._strength > self._critical

    def diagnose(self, u: Array, peak: float) -> str | None:
        """Return what has blown up in u[unknown], or None. Collective."""
        if not self._possible or peak < 1.5 * self._first_peak:
            return None
        domain, rule = self._galerkin.domain, self._galerkin.quadrature
        values, points = self._galerkin.values(u[:, None])[0], rule.points
        highest: tuple[Any, ...] = (-np.inf, (), 0.0)
        if values.size:
            top = values.argmax()
            highest = values[top], tuple(points[top]), domain.widths[top // len(rule.reference)]
        height, centre, width = max(domain.comm.allgather(highest))
        spacing = max(
            width / self._galerkin.element.degree,
            *self._galerkin.interaction.transfer.lattice.spacing,
        )
        offsets = np.abs(points - centre)
        offsets = np.where(domain.periodic, np.minimum(offsets, domain.extent - offsets), offsets)
        distances = np.linalg.norm(offsets, axis=1) / spacing
        weights = rule.weights * np.stack([distances < 4, distances < 10])
        volume = total(weights[0].sum(), domain.comm)
        core, mass = total(weights @ values, domain.comm)
        narrow = height * volume > 2.5**domain.dim * core
        pull = mass * self._strength * (4 * spacing) ** (self._power + 1)
        if not narrow or pull < 0.9 * self._critical:
            return None
        place = ", ".join(f"{x:.3g}" for x in centre)
        return (
            f"the density blows up. A mass of {mass:.3g} has collapsed to the scale of the mesh at "
            f"({place}), and its peak has grown from {self._first_peak:.3g} to {peak:.3g}. "
            "Stop earlier, lower the mass, raise nu, or soften the kernel near 0"
        )
