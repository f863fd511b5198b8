"""How far the learned model strays from the true one, from states that it was not fitted to."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import interpolate, optimize

from .. import parallel
from ..core import checks
from ..core.errors import InputError
from ..core.quadrature import gauss
from ..core.types import Array, Kernel, Progress, silent
from ..fit import Fit
from ..fit.continuum import Continuum
from ..fit.particles import Particles
from ..losses.simulating.transport import Quantiles, Sinkhorn
from .experiments import States, named_states
from .study import Line, Study, shared

MOST_PARTICLES = 2000  # the optimal matching takes N³ steps
STEPS = 2000  # of noisy particles, unless `step` is given
LINE_CELLS, CELLS = 4000, (200, 28, 10)  # along an axis: for quantiles, and else by dimension


def prediction(
    fit: Fit,
    truth: Kernel,
    initial: States,
    times: ArrayLike,
    *,
    comm: parallel.Comm | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Study:
    """Run the fit and the `truth` from each of the `initial` states, and compare them. Collective.

    Both have the fit's ν and further terms, and the `options` of `fit.predict`. Both energies are
    those of the true kernel. Particles share their noise, and since a finite set has no entropy,
    their energy is Σᵢⱼ Φ(|Xᵢ − Xⱼ|) / 2N². Each state, or each run in it, is a replicate.
    """
    states, comm = named_states(fit, "initial", initial), parallel.world(comm)
    times = checks.increasing("times", times, 2)
    if not callable(truth):
        raise InputError(f"truth is {truth!r}. Pass the true kernel, a function of r.")
    fit = replace(fit, nu=options.pop("nu", fit.nu))
    compare = _particles if isinstance(fit.setting, Particles) else _densities
    parts = []
    for state in states.values():
        parts.append(compare(fit, truth, state, times, options | {"comm": comm}))
        progress("predicting", len(parts) / len(states))
    lines = [
        Line(label, times[1:], np.column_stack([p[label] for p in parts]), power_law=False)
        for label in parts[0]
    ]
    findings = {f"largest {line.label}": float(line.y.max()) for line in lines}
    findings["error of the kernel"] = fit.exploration.error(fit.kernel, truth)
    return Study("Prediction from new states", "time", "size", lines, findings, ("linear", "log"))


def _densities(
    fit: Fit, truth: Kernel, state: Any, times: Array, options: dict[str, Any]
) -> dict[str, Array]:
    setting = fit.setting
    assert isinstance(setting, Continuum)
    learned = fit.predict(state, times, **options)
    true = setting.predict([truth], fit.nu, state, times, **options | {"mesh": learned.mesh})
    exact = true.dim == 1 and not any(true.periodic)
    cells, (lower, upper) = LINE_CELLS if exact else CELLS[true.dim - 1], true.domain.box
    edges = np.linspace(lower, upper, cells + 1)
    centres = np.meshgrid(*((edges[1:] + edges[:-1]) / 2).T, indexing="ij")
    points = np.stack(centres, axis=-1).reshape(-1, true.dim)

    def masses(density: Any) -> Array:
        u = density.evaluate(points, outside=0.0)
        u = np.maximum(u, 1e-13 * u.max())
        return u / u.sum(axis=1, keepdims=True)

    def distance(pair: tuple[Array, Array]) -> float:
        if exact:
            return np.sqrt(Quantiles(edges[:, 0], pair[0])(pair[1]))
        squares = _squares(points, points, np.diag((upper - lower) * true.periodic))
        blur = 2 * np.max(edges[1] - edges[0]) ** 2
        return np.sqrt(max(Sinkhorn(squares, blur, pair[0])(pair[1]), 0))

    pairs = list(zip(masses(true)[1:], masses(learned)[1:], strict=True))
    energy = true.free_energy()
    return {
        "W₂ error": np.array(shared(distance, pairs, true.mesh.comm)),
        "free energy error": np.abs(learned.free_energy(truth) - energy)[1:],
        "true change of free energy": np.abs(energy - energy[0])[1:],
    }


def _particles(
    fit: Fit, truth: Kernel, start: Any, times: Array, options: dict[str, Any]
) -> dict[str, Array]:
    from ..particles.simulation import simulate

    setting = fit.setting
    assert isinstance(setting, Particles)
    if (setting.field or setting.drift) and "drift" not in options:
        raise InputError("This fit has an external field. Pass the true one as drift=.")
    start = checks.finite("initial", start)
    if start.ndim > 1 and not 2 <= start.shape[-2] <= MOST_PARTICLES:
        raise InputError(
            f"A state has {start.shape[-2]} particles, but W₂ is found for 2 to {MOST_PARTICLES}. "
            "Order it as [run, particle, dim], with a number in that range."
        )
    if fit.nu:  # only equal steps draw equal noise
        options = {"step": np.ptp(times) / STEPS} | options
    learned = fit.predict(start, times, **options)
    true = simulate(truth, start, times, fit.nu or 0.0, **setting.options | options)
    box, count = true.box, start.shape[-2]
    pairs = np.triu_indices(count, 1)

    def compare(task: tuple[int, int]) -> list[float]:
        x, y = true.positions[task], learned.positions[task]
        squares = _squares(x, y, box)
        r = [np.sqrt(_squares(z, z, box)[pairs]) for z in (x, y, true.positions[task[0], 0])]
        energy = _potential(truth, np.array(r)).sum(axis=1) / count**2
        matched = squares[optimize.linear_sum_assignment(squares)]
        return [*np.sqrt([matched.mean(), np.diag(squares).mean()]), *abs(energy[1:] - energy[0])]

    runs = len(true.positions)
    tasks = [(run, k) for k in range(1, times.size) for run in range(runs)]
    found = np.array(shared(compare, tasks, options["comm"])).T.reshape(4, -1, runs)
    labels = "W₂ error", "error of the paths", "energy error", "true change of energy"
    return dict(zip(labels, found, strict=True))


def _squares(x: Array, y: Array, box: Array | None) -> Array:
    """Return |xᵢ − yⱼ|², to the nearest image if the `box` has edge vectors."""
    z = x[:, None] - y
    if box is not None:
        z -= np.round(z @ np.linalg.pinv(box)) @ box
    return np.sum(z**2, axis=-1)


def _potential(kernel: Kernel, r: Array) -> Array:
    """Return Φ(r), up to one constant."""
    far = 1.01 * r.max() or 1.0
    breaks = np.geomspace(max(r.min(), 1e-9 * far), far, 4001)
    nodes, weights = gauss(breaks, 2)
    pieces = (weights * checks.kernel_values(kernel, nodes, "truth")).reshape(-1, 2).sum(axis=1)
    values = np.r_[-np.cumsum(pieces[::-1])[::-1], 0]
    slopes = checks.kernel_values(kernel, breaks, "truth")
    return interpolate.CubicHermiteSpline(breaks, values, slopes)(r.clip(breaks[0]))
