"""Normal equations as a regression y = J c + white noise."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ..core.bases import Functions
from ..core.equations import NormalEquations
from ..core.errors import InputError
from ..core.types import Array

# Errors of discretisation are smooth, so a fit absorbs them and leaves a small residual. The level
# that it finds in such errors is multiplied by this.
CAUTION = 3.0


def uncalibrated_noise(equations: NormalEquations, level: float, y: Array) -> float:
    """Return the variance of the noise in the whitened y, given the residual's mean square."""
    return float(CAUTION**2 * level + equations.precision**2 * (y @ y))


@dataclass(frozen=True)
class Regression:
    """y = J c + noise. Without regularization, the loss is `unit` × |y − J c|² + const."""

    J: Array
    y: Array
    unit: float

    @classmethod
    def of(cls, equations: NormalEquations, weighted: bool = True) -> "Regression":
        """Whiten by the covariance of b, leaving out the directions that hold only round-off.

        Unless `weighted`, that covariance is taken to be a multiple of A, so that |y − J c|² is
        the loss itself.
        """
        unit = np.trace(equations.covariance) / max(np.trace(equations.A), 1e-300)
        covariance = equations.covariance if weighted else unit * equations.A
        if not (np.isfinite(equations.A).all() and np.isfinite(equations.b).all()):
            raise InputError("The normal equations are not finite. Rescale the data or the basis.")
        if not np.diag(covariance).max() > 0:
            raise InputError("The data say nothing about this basis. Check its reach.")
        bounds = _bounds(equations, covariance)
        tests = equations.tests if weighted or equations.calibrated else None
        if tests is not None:
            covariance = tests.T @ covariance @ tests
        norms = np.sqrt(np.abs(np.diag(covariance)))
        # Against a function's own size, what is this faint is round-off, and must not be scaled up.
        sizes = bounds if tests is None else np.linalg.norm(tests.T * bounds, axis=1)
        seen = norms > 1e-7 * sizes
        scale = np.divide(1, norms, out=np.zeros_like(norms), where=seen)
        variances, directions = linalg.eigh(scale[:, None] * covariance * scale)
        kept = variances > np.clip(-10 * variances[0], 1e-12 * variances[-1], 1e-3 * variances[-1])
        whiten = directions[:, kept].T * scale / np.sqrt(variances[kept])[:, None]
        if tests is not None:
            whiten = whiten @ tests.T
        return cls(whiten @ equations.A, whiten @ equations.b, float(unit))

    def marginal(self, columns: slice, others: Array, free: Array) -> tuple[Array, Array]:
        """Return J and y for the given columns alone, with the noise white again.

        The rest is integrated out: `others` z, with z as large as the noise, and `free` z, with a
        flat prior on z.
        """
        system = np.column_stack([self.J[:, columns], self.y, free])
        if others.size:
            directions, sizes, _ = linalg.svd(others, full_matrices=True)
            sizes = np.pad(sizes, (0, len(others) - sizes.size))
            system = directions.T @ system / np.hypot(1, sizes)[:, None]
        if count := free.shape[1]:
            system = linalg.qr(system[:, -count:])[0][:, count:].T @ system[:, :-count]
        return system[:, :-1], system[:, -1]


def _bounds(equations: NormalEquations, covariance: Array) -> Array:
    """Return each entry's standard deviation, were it seen as well as the best of its block."""
    deviations = np.sqrt(np.abs(np.diag(covariance)))
    for unknown, block in zip(equations.unknowns, equations.blocks, strict=True):
        # Only convolutions spread round-off about, and a user's functions have any scale.
        if unknown.resolution and not isinstance(unknown.basis, Functions):
            deviations[block] = deviations[block].max()
    return deviations
