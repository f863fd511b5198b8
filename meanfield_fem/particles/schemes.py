"""One step of each integrator, for states y[run, order, particle, dim] and a step for each run.

A scheme maps (f, y, f(y), h, noise) to the new state, its f, and an estimate of the local error.
"""

from collections.abc import Callable
from typing import Any

from scipy.integrate import RK45

from ..core.types import Array

type Rate = Callable[[Array], Array]
type Step = tuple[Array, Array, Any]

# Blanes and Moan's six-stage splitting of order 4 for ẍ = f(x).
_KICKS = [0.0829844064174052, 0.396309801498368, -0.0390563049223486]
_KICKS = [*_KICKS, 1 - 2 * sum(_KICKS), *_KICKS[::-1]]
_DRIFTS = [0.245298957184271, 0.604872665711080]
_DRIFTS = [*_DRIFTS, 0.5 - sum(_DRIFTS), 0.5 - sum(_DRIFTS), *_DRIFTS[::-1]]


def euler_maruyama(f: Rate, y: Array, rate: Array, h: Array, noise: Any) -> Step:
    """Strong and weak order 1."""
    new = y + h * rate + noise
    return new, f(new), None


def heun(f: Rate, y: Array, rate: Array, h: Array, noise: Any) -> Step:
    """Weak order 2 and strong order 1, since the noise is additive. The error is Euler's."""
    euler = y + h * rate + noise
    correction = h / 2 * (f(euler) - rate)
    new = euler + correction
    return new, f(new), correction


def dormand_prince(f: Rate, y: Array, rate: Array, h: Array, noise: Any) -> Step:
    """Order 5, with the error of order 4."""
    stages = [rate]
    for weights in [*RK45.A[1:], RK45.B]:
        new = y + h * _combine(weights, stages)
        stages.append(f(new))
    return new, stages[-1], h * _combine(RK45.E, stages)


def splitting(f: Rate, y: Array, rate: Array, h: Array, noise: Any) -> Step:
    """Symplectic and of order 4, for forces that do not depend on the velocities."""
    y, h = y.copy(), h[:, 0]
    y[:, 1] += _KICKS[0] * h * rate[:, 1]
    for drift, kick in zip(_DRIFTS, _KICKS[1:], strict=True):
        y[:, 0] += drift * h * y[:, 1]
        rate = f(y)
        y[:, 1] += kick * h * rate[:, 1]
    rate[:, 0] = y[:, 1]
    return y, rate, None


def checked_splitting(f: Rate, y: Array, rate: Array, h: Array, noise: Any) -> Step:
    """Two halves of `splitting`, with their error judged from one whole step."""
    whole = splitting(f, y, rate, h, noise)[0]
    for _ in range(2):
        y, rate, _ = splitting(f, y, rate, h / 2, noise)
    return y, rate, (y - whole) / 15


def _combine(weights: Array, stages: list[Array]) -> Any:
    # Not a matrix product, whose rounding would depend on which runs share a rank.
    return sum(w * stage for w, stage in zip(weights, stages, strict=False) if w)
