"""What a density offers a loss, whether it lives on a grid or on a mesh."""

from typing import Protocol

from ..core.types import Array
from ..parallel import Comm
from .lattice import Lattice
from .slabs import Slabs


class Sampling(Protocol):
    """A density's snapshots at this rank's quadrature points, and its way to a lattice and back.

    A snapshot is a vector of coefficients, and every method is linear in it. The ranks of `comm`
    share out the points, and call all but `snapshots` and `gather` together; a rank
    may have no points.
    """

    comm: Comm
    times: Array
    size: int
    """The number of this rank's coefficients."""
    weights: Array
    """Quadrature weights [point]."""
    lattice: Lattice
    slabs: Slabs
    """How the ranks share out the lattice, if they do. It takes masses on its rows."""
    diameter: float
    """No pair interacts over more than this distance."""
    resolution: float
    """The typical distance between the data's own samples."""

    @property
    def points(self) -> Array:
        """Quadrature points [point, dim]."""

    def snapshots(self, start: int, stop: int) -> Array:
        """Return coefficients [j, coefficient] for times[start:stop]. Not collective."""

    def values(self, coefficients: Array) -> Array:
        """Return u [j, point]."""

    def gradients(self, coefficients: Array) -> Array:
        """Return ∇u [j, dim, point]."""

    def spread(self, coefficients: Array) -> Array:
        """Return the masses [j, *rows] of u dx."""

    def gather(self, fields: Array) -> Array:
        """Return fields[j, *window] at the points, as [j, point]."""
