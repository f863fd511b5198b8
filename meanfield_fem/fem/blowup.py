"""Telling a blow-up from a peak that is merely too narrow for the mesh."""

from math import gamma, pi
from typing import Any

import numpy as np

from ..core.types import Array
from ..parallel import total
from .galerkin import Galerkin

CORE, HALO = 4, 10  # radii around the peak, in spacings of the nodes or of the lattice


class BlowUp:
    """Watches for mass that has gathered within a few nodes, and that nothing can hold apart.

    With φ ≈ c rᵃ near 0, a mass m of radius r shrinks to a point in finite time if a < 1 when
    ν = 0, and otherwise if a ≤ −1 and m r φ(r) > 2dν, for then d(r²)/dt = 2dν − m r φ(r) stays
    negative. For Keller–Segel in the plane that is m > 8πν. Other kernels never blow up.
    Nor do those that `crowding`, the sink −crowding × u², holds in check.
    """

    def __init__(
        self, galerkin: Galerkin, nu: float, mass: float, peak: float, crowding: float = 0.0
    ) -> None:
        self._galerkin, self._first_height = galerkin, peak / mass
        self._strength, self._power = galerkin.interaction.strength, galerkin.interaction.power
        self._critical = 2 * galerkin.domain.dim * nu
        self._possible = self._strength > 0 and self._power < (-0.999 if nu else 0.999)
        self._least_mass = 0.0
        if self._possible and nu and self._power > -1.001:
            self._least_mass = self._critical / self._strength
        if crowding > 0:
            self._possible &= crowding < self._taming(galerkin.domain.dim, nu)
        self._points = galerkin.quadrature.points if self._possible else np.zeros(0)
        self.shrunk = 0.0  # the part of r² that the core would have lost, but for the mesh

    def diagnose(self, u: Array, mass: float, peak: float, step: float) -> str | None:
        """Return what has blown up in u[unknown] after a `step` in time, or None. Collective."""
        if not self._possible or mass <= self._least_mass:
            return None
        domain, rule = self._galerkin.domain, self._galerkin.quadrature
        values = self._galerkin.values(u[:, None])[0]
        height, centre, spacing = self._summit(values)
        offsets = np.abs(self._points - centre)
        offsets = np.where(domain.periodic, np.minimum(offsets, domain.extent - offsets), offsets)
        distances = np.linalg.norm(offsets, axis=1) / spacing
        weights = rule.weights * np.stack([distances < CORE, distances < HALO])
        volume = total(weights[0].sum(), domain.comm)
        core, halo = total(weights @ values, domain.comm)
        radius = CORE * spacing
        pull = self._strength * radius ** (self._power + 1)

        # Either the peak has grown into a spike, or the mesh has held up one that began as such.
        narrow = height * volume > 2.5**domain.dim * core
        sharper = peak / mass > 1.5 * self._first_height  # growth alone raises both alike
        grown = narrow and sharper and halo * pull > 0.9 * self._critical
        shrinking = (core * pull - self._critical) / radius**2
        held = shrinking > 0 and core > 0.8 * halo and height * volume > 1.5**domain.dim * core
        self.shrunk = self.shrunk + step * shrinking if held else 0.0
        if not grown and self.shrunk < 1:
            return None
        place = ", ".join(f"{x:.3g}" for x in centre)
        return (
            f"the density blows up. A mass of {core:.3g} has collapsed to the scale of the mesh at "
            f"({place}), with a peak of {peak:.3g}. Refine the mesh to follow it a little further, "
            "or else lower the mass, raise nu, or soften the kernel near 0"
        )

    def _taming(self, dim: int, nu: float) -> float:
        """Return the crowding that rules out a blow-up.

        Newton's kernel, a = 1 − d, has ∇·(K∗u) = κu, and so adds κu² to ∂ₜu. Diffusion lowers the
        crowding needed to κ(d − 2)/d. Any crowding outgrows a milder kernel.
        """
        if abs(excess := 1 - dim - self._power) > 1e-3:
            return np.inf if excess > 0 else 0.0
        kappa = self._strength * 2 * pi ** (dim / 2) / gamma(dim / 2)
        return kappa * (dim - 2) / dim if nu else kappa

    def _summit(self, values: Array) -> tuple[float, tuple[float, ...], float]:
        """Return the highest of u[point] on any rank, its place, and the resolution there."""
        galerkin = self._galerkin
        mine: tuple[Any, ...] = (-np.inf, (), 0.0)
        if values.size:
            top = values.argmax()
            width = galerkin.domain.widths[top // len(galerkin.quadrature.reference)]
            mine = values[top], tuple(self._points[top]), width / galerkin.element.degree
        height, centre, spacing = max(galerkin.domain.comm.allgather(mine))
        return height, centre, max(spacing, *galerkin.interaction.transfer.lattice.spacing)
