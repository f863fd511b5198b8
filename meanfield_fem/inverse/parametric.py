"""Kernels of a known form φ(r; θ), fitted to normal equations by nonlinear least squares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from ..core import checks
from ..core.equations import NormalEquations, Unknown
from ..core.errors import InputError, SolverError
from ..core.quadrature import gauss
from ..core.types import Array
from .estimate import Curve, Estimate
from .whitening import Regression, uncalibrated_noise

STEP = 1e-3  # of θ, in differences: long enough to move a jump in φ past some quadrature points
BLIND = 1e-8  # a combination of unknowns that the data see this faintly is undetermined
# Further functions get their free-form posterior as a prior, widened by this factor so that the
# data hardly count twice.
SLACK = 3.0

type _Solve = Callable[[NormalEquations], Estimate]


class Parametric:
    """The kernels `function(r, **θ)`, where `start` maps θ's names to their starting values.

    If `start` is a sequence, the call is `function(r, *θ)`, and the names are theta0, theta1, ….
    `bounds` gives (lower, upper) by name, or for each parameter in turn. None is no bound.
    """

    def __init__(
        self,
        function: Callable[..., ArrayLike],
        start: Mapping[str, float] | Sequence[float],
        bounds: Mapping[str, Any] | Sequence[Any] | None = None,
    ) -> None:
        if not callable(function):
            raise InputError(f"function must be a function of r and θ, but is {function!r}.")
        self.function, self._by_name = function, isinstance(start, Mapping)
        self.start = checks.finite(
            "start", [*start.values()] if isinstance(start, Mapping) else start
        )
        if self.start.ndim != 1 or not self.start.size:
            raise InputError('start must give one number for each parameter, as in {"a": 1.0}.')
        numbered = (f"theta{i}" for i in range(self.start.size))
        self.names = tuple(start if isinstance(start, Mapping) else numbered)
        self.lower, self.upper = _limits(bounds, self.names)
        for name, value, low, high in zip(
            self.names, self.start, self.lower, self.upper, strict=True
        ):
            if not (low <= value <= high and low < high):
                raise InputError(
                    f"{name} starts at {value:g}, with the bounds ({low:g}, {high:g}). Give a "
                    "lower bound below the upper, and start between them."
                )

    def __call__(self, r: Array, theta: Array) -> Array:
        """Return φ(r; θ) in the shape of r. It need not be finite."""
        with np.errstate(all="ignore"):
            if self._by_name:
                values = self.function(r, **dict(zip(self.names, theta, strict=True)))
            else:
                values = self.function(r, *theta)
        return np.broadcast_to(checks.real_array("function(r, θ)", values), r.shape)

    def estimate(self, equations: NormalEquations, solve: _Solve) -> Estimate:
        """Return the best fit near `start`, with the errors of the model linearised there.

        The form applies to the first unknown, through its projection on the basis. Further
        functions start from the free-form `solve`.
        """
        if shared := set(self.names) & set(equations.scalars):
            raise InputError(f"The fit has its own unknown {min(shared)}. Rename that parameter.")
        regression, size = Regression.of(equations), equations.basis.size
        r, project = _projection(equations.unknowns[0])
        name = f"function(r, {', '.join(self.names)})"
        checks.kernel_values(lambda r: self(r, self.start), r, name)
        rest = _Rest.of(equations, solve)
        J, linear = regression.J[:, :size], regression.J[:, size:] @ rest.factor
        y = regression.y - regression.J[:, size:] @ rest.centre
        # The priors of further functions are further rows, which weigh as much as the noise.
        J, y = np.pad(J, ((0, rest.count), (0, 0))), np.pad(y, (0, rest.count))
        signal, theta = float(regression.y @ regression.y), self.start
        noise = 1.0 if equations.calibrated else signal
        for _ in range(4 if rest.count else 1):
            columns = np.vstack([linear, np.sqrt(noise) * np.eye(rest.count, linear.shape[1])])
            inverse = _Inverse.of(columns)
            theta, converged = self._minimise(
                r, inverse.residual(J) @ project, inverse.residual(y), theta
            )
            mean, slopes = project @ self(r, theta), project @ self._slopes(r, theta)
            z, residual = inverse(y - J @ mean), inverse.residual(y - J @ mean)
            joint = _Inverse.of(np.hstack([J @ slopes, columns]))
            misfit, freedom = float(residual @ residual), y.size - joint.range.shape[1]
            noise = _noise(equations, misfit, freedom, regression.y)
        if not converged and np.sum((joint.range.T @ residual) ** 2) > noise * theta.size:
            raise SolverError(
                f"The parametric fit did not converge, and stopped at {self._describe(theta)}. "
                "Start nearer, give bounds, or use fewer parameters."
            )

        count, spread = theta.size, np.sqrt(noise) * joint.spread
        errors = np.where(joint.undetermined, np.inf, np.linalg.norm(spread, axis=1))
        means = np.r_[mean, rest.centre + rest.factor @ z]
        spreads = np.vstack([slopes @ spread[:count], rest.factor @ spread[count:]])
        priors = [(f"parametric: {self._describe(theta)}", 0.0), *rest.priors]
        curves = tuple(
            Curve(u.name, u.basis, means[block], spreads[block], u.exploration, *prior)
            for u, block, prior in zip(equations.unknowns, equations.blocks, priors, strict=True)
        )
        # Laplace's approximation, under a prior as wide as the signal.
        level = 1.0 if equations.calibrated else noise
        return Estimate(
            curves,
            _named(equations.scalars, z[rest.count :]),
            _named(equations.scalars, errors[count + rest.count :]),
            equations.spectrum().values,
            float(-misfit / level - count * np.log1p(signal / level)) / 2,
            parameters=_named(self.names, theta),
            parameter_errors=_named(self.names, errors[:count]),
        )

    def _minimise(self, r: Array, G: Array, y: Array, start: Array) -> tuple[Array, bool]:
        """Return the θ that minimises |G φ(r; θ) − y|, and whether the search converged."""
        from scipy.optimize import least_squares

        scale = np.linalg.norm(y) or 1.0
        # A feeble tether keeps a parameter that the data cannot see from following round-off.
        tether = np.diag(1e-7 / np.where(start, np.abs(start), 1))
        with np.errstate(all="ignore"):  # a trial that is not finite only shortens the step
            result = least_squares(
                lambda theta: np.r_[(G @ self(r, theta) - y) / scale, tether @ (theta - start)],
                start,
                lambda theta: np.vstack([G @ self._slopes(r, theta) / scale, tether]),
                (self.lower, self.upper),
                x_scale="jac",
                ftol=1e-10,
                xtol=1e-12,
                gtol=1e-15,
            )
        return result.x, result.success

    def _slopes(self, r: Array, theta: Array) -> Array:
        """Return ∂φ/∂θ as [r, parameter], by differences of fourth order within the bounds."""
        sizes = np.maximum(np.abs(theta), STEP * np.where(self.start, np.abs(self.start), 1))
        steps = np.minimum(STEP * sizes, (self.upper - self.lower) / 8)
        centres = theta.clip(self.lower + 2.5 * steps, self.upper - 2.5 * steps)
        here, slopes = self(r, theta), []
        for unit, step, shift in zip(np.eye(theta.size), steps, centres - theta, strict=True):
            offsets = np.arange(-2, 3) + shift / step
            weights = np.linalg.inv(np.vander(offsets))[-2] / step
            slopes.append(weights @ [self(r, theta + k * step * unit) - here for k in offsets])
        if not np.isfinite(slopes).all():
            raise InputError(
                f"function is not finite close to {self._describe(theta)}. Give bounds that keep "
                "the parameters where it is."
            )
        return np.transpose(slopes)

    def _describe(self, theta: Array) -> str:
        return ", ".join(f"{k} = {v:.4g}" for k, v in _named(self.names, theta).items())


@dataclass(frozen=True)
class _Rest:
    """The unknowns after the kernel, as centre + factor z.

    The first `count` of z are standard normal, and make up functions. The others are the scalars.
    """

    centre: Array
    factor: Array
    count: int
    priors: list[tuple[str, float]]

    @classmethod
    def of(cls, equations: NormalEquations, solve: _Solve) -> "_Rest":
        curves = solve(equations).curves[1:] if len(equations.unknowns) > 1 else ()
        scalars = len(equations.scalars)
        factor = linalg.block_diag(*(SLACK * c.spread for c in curves), np.eye(scalars))
        centre = np.concatenate([*(c.coefficients for c in curves), np.zeros(scalars)])
        return cls(
            centre, factor, factor.shape[1] - scalars, [(c.prior, c.strength) for c in curves]
        )


@dataclass(frozen=True)
class _Inverse:
    """Least squares on columns of any scale and rank. The covariance is spread spreadᵀ."""

    range: Array
    spread: Array
    undetermined: np.ndarray

    @classmethod
    def of(cls, columns: Array) -> "_Inverse":
        norms = np.linalg.norm(columns, axis=0)
        norms[norms == 0] = 1
        # Rows of zeros bring out the null space, should there be more unknowns than equations.
        left, sizes, right = np.linalg.svd(
            np.pad(columns / norms, ((0, norms.size), (0, 0))), full_matrices=False
        )
        seen = sizes > BLIND
        return cls(
            left[: len(columns), seen],
            right.T / norms[:, None] / sizes.clip(BLIND),
            np.linalg.norm(right[~seen], axis=0) > 100 * BLIND,
        )

    def __call__(self, y: Array) -> Array:
        """Return the multiples of the columns that come nearest to y."""
        return self.spread[:, : self.range.shape[1]] @ (self.range.T @ y)

    def residual(self, y: Array) -> Array:
        """Return what the columns cannot explain of y."""
        return y - self.range @ (self.range.T @ y)


def _noise(equations: NormalEquations, misfit: float, freedom: int, y: Array) -> float:
    """Return the variance of the whitened noise. What the form cannot fit counts as noise too."""
    if equations.calibrated:
        return max(1.0, misfit / max(freedom, 1))
    level = misfit / freedom if freedom > 0 else float(y @ y)
    return max(uncalibrated_noise(equations, level, y), 1e-300)


def _projection(unknown: Unknown) -> tuple[Array, Array]:
    """Return distances, and the matrix [size, r] that maps φ there to its nearest coefficients.

    The weight is r ρ(r), since an odd kernel acts through r φ(r), which tames a singular core.
    """
    basis = unknown.basis
    r, weights = gauss(np.union1d(basis.breaks, np.linspace(0, basis.reach, 2001)), 4)
    rho = unknown.exploration(r)
    weights = weights * r * (rho + 1e-6 / basis.reach)
    gram = basis.gram(r, weights)
    norms = np.sqrt(np.diag(gram)).clip(1e-150)
    inverse = linalg.pinvh(gram / norms / norms[:, None]) / norms / norms[:, None]
    return r, (basis.matrix(r) @ inverse).T * weights


def _limits(bounds: Any, names: tuple[str, ...]) -> Array:
    """Return the lower and the upper bounds, as [2, parameter]."""
    if isinstance(bounds, Mapping):
        for name in bounds:
            checks.choice("a name in bounds", name, names)
    if bounds is None or isinstance(bounds, Mapping):
        bounds = [(bounds or {}).get(name, (None, None)) for name in names]
    limits = checks.real_array("bounds", bounds)
    if limits.shape != (len(names), 2):
        raise InputError(
            'bounds needs a pair (lower, upper) for each parameter, or by name: {"a": (0, 1)}.'
        )
    return np.where(np.isnan(limits), [-np.inf, np.inf], limits).T


def _named(names: Sequence[str], values: Array) -> dict[str, float]:
    return dict(zip(names, values.tolist(), strict=True))
