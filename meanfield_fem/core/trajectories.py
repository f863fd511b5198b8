"""The paths of labelled particles."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import checks
from .errors import InputError
from .types import Array

FIELDS = ("positions", "velocities", "forces")


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Trajectories:
    """positions[run, time, particle, dim] at increasing `times`. One run may drop the first axis.

    NaN marks a particle that is absent or lost. `velocities` and `forces`, if measured, have the
    same shape; all three may be memory maps or HDF5 datasets, and are then read a few frames at a
    time. `masses` and `species` have an entry for each particle. A periodic `box` is its side
    lengths (infinite along open axes), or its edge vectors as rows, or those for each time; the
    positions need not be wrapped into it. `nu` is the noise's diffusivity, if the source states it.
    """

    positions: Any
    times: Array
    velocities: Any
    forces: Any
    masses: Array | None
    species: np.ndarray | None
    box: Array | None
    """Edge vectors [dim, dim] or [time, dim, dim]. An open axis has a row of zeros."""
    nu: float | None

    def __init__(
        self,
        positions: Any,
        times: ArrayLike,
        *,
        velocities: Any = None,
        forces: Any = None,
        masses: ArrayLike | None = None,
        species: ArrayLike | None = None,
        box: ArrayLike | None = None,
        nu: float | None = None,
    ) -> None:
        times, positions = checks.increasing("times", times), _runs("positions", positions)
        _, frames, count, dim = shape = positions.shape
        if frames != times.size:
            raise InputError(
                f"positions has shape {shape}, with {frames} frames, but there are {times.size} "
                "times. Order it as positions[run, time, particle, dim]."
            )
        for name, values in [("velocities", velocities), ("forces", forces)]:
            values = None if values is None else _runs(name, values)
            if values is not None and values.shape != shape:
                raise InputError(f"{name} has shape {values.shape}, but positions has {shape}.")
            vars(self)[name] = values
        vars(self).update(
            positions=positions,
            times=times,
            masses=particle_masses(masses, count),
            species=per_particle("species", species, count),
            box=edge_vectors(box, dim, frames),
            nu=None if nu is None else checks.number("nu", nu),
        )

    @property
    def dim(self) -> int:
        return self.positions.shape[3]

    @property
    def kinds(self) -> tuple[list[Any], np.ndarray]:
        """The species' labels, sorted, and each particle's index among them."""
        if self.species is None:
            return [None], np.zeros(self.positions.shape[2], np.int64)
        labels, indices = np.unique(self.species, return_inverse=True)
        return labels.tolist(), indices

    def kinds_among(self, labels: list[Any]) -> np.ndarray:
        """Return each particle's index among `labels`, which may hold further species."""
        own, indices = self.kinds
        return np.array([labels.index(label) for label in own])[indices]

    def frames(self, name: str, runs: slice, times: slice) -> Array:
        """Read one of the FIELDS, as [run, time, particle, dim]."""
        values = checks.real_array(name, getattr(self, name)[runs, times])
        if np.isinf(values).any():
            raise InputError(f"{name} holds an infinity. Mark a lost particle with NaN instead.")
        return values

    def __repr__(self) -> str:
        runs, frames, count, dim = self.positions.shape
        extras = ("velocities", "forces", "masses", "species", "box")
        held = "".join(f", {name}" for name in extras if getattr(self, name) is not None)
        return (
            f"Trajectories({runs} × {count} particles in {dim}D, {frames} frames from "
            f"t = {self.times[0]:g} to {self.times[-1]:g}{held})"
        )


def per_particle(name: str, values: ArrayLike | None, count: int) -> np.ndarray | None:
    """Return `values` as a vector with an entry for each particle."""
    if values is None:
        return None
    array = np.asarray(values)
    if array.shape != (count,):
        raise InputError(
            f"{name} must have one entry for each of {count} particles, not {array.shape}."
        )
    return array.astype(str) if array.dtype == object else array


def particle_masses(masses: ArrayLike | None, count: int) -> Array | None:
    """Return a positive mass for each particle."""
    if (listed := per_particle("masses", masses, count)) is None:
        return None
    if not (checks.finite("masses", listed) > 0).all():
        raise InputError("masses must all be above 0.")
    return listed.astype(float)


def edge_vectors(box: ArrayLike | None, dim: int, frames: int = 1) -> Array | None:
    """Return a periodic box as rows of edge vectors, with a row of zeros for an open axis."""
    if box is None:
        return None
    edges = checks.real_array("box", box)
    if edges.shape in ((), (dim,)):
        if not (edges > 0).all():
            raise InputError(f"The sides of the box must be above 0, or inf if open, not {box}.")
        edges = np.diag(np.broadcast_to(np.where(np.isinf(edges), 0, edges), dim))
    if edges.shape not in ((dim, dim), (frames, dim, dim)):
        raise InputError(
            f"box must be {dim} side lengths, or {dim} edge vectors, or those for each of "
            f"{frames} times, but has shape {edges.shape}."
        )
    edges = checks.finite("box", edges)
    if np.any(np.linalg.matrix_rank(edges) < edges.any(axis=-1).sum(axis=-1)):
        raise InputError("The box is flat. Give edge vectors that are independent.")
    return edges if edges.any() else None


def _runs(name: str, values: Any) -> Any:
    values = checks.unmasked(values)
    if not hasattr(values, "shape") or type(values) is np.ndarray:
        values = checks.real_array(name, values)
    if len(values.shape) == 3:
        values = np.asanyarray(values)[None]
    if len(values.shape) != 4 or 0 in values.shape:
        raise InputError(
            f"{name} must be ordered [run, time, particle, dim], or [time, particle, dim] for one "
            f"run, but has shape {values.shape}."
        )
    return values


def is_shuffled(x: Array) -> bool:
    """Is a step of x[time, particle, dim] as long as the way to another particle?

    Particles that are numbered along a line may well pass their neighbours, but not those far off.
    """
    x = x[:20, :1000]
    shifts = 0, 1, x.shape[1] // 2
    own, *others = (np.linalg.norm(x[1:] - np.roll(x[:-1], k, axis=1), axis=2) for k in shifts)
    longer = [(own >= other)[np.isfinite(own + other)] for other in others]
    return all(each.size >= 200 and 0.4 < each.mean() < 0.6 for each in longer)
