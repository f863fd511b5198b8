"""Clouds of unlabelled points."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import checks
from .errors import InputError
from .types import Array

FEWEST = 4  # points in a snapshot


class StoredClouds(Sequence[Array]):
    """Clouds of those `sizes`, end to end in points[row, dim], which an index reads and checks.

    They are read-only, since an edit would be lost. A sum, a copy or a pickle is a tuple in memory.
    """

    def __init__(self, points: Any, sizes: np.ndarray) -> None:
        if len(points.shape) != 2 or sizes.sum() != points.shape[0] or sizes.min() < FEWEST:
            raise InputError("The clouds' sizes do not fit their points. Save the file again.")
        self.sizes, self.dim = sizes, points.shape[1]
        self._points, self._ends = points, sizes.cumsum()

    def picked(self, indices: np.ndarray) -> "StoredClouds":
        """Return some of the clouds, still on disk."""
        some = object.__new__(StoredClouds)
        vars(some).update(vars(self), sizes=self.sizes[indices], _ends=self._ends[indices])
        return some

    def __len__(self) -> int:
        return self.sizes.size

    def __getitem__(self, index: Any) -> Any:
        if isinstance(k := range(len(self))[index], range):
            return tuple(self[each] for each in k)
        end = self._ends[k]
        cloud = checks.finite(f"positions[{k}]", self._points[end - self.sizes[k] : end])
        cloud.flags.writeable = False
        return cloud

    def __add__(self, other: Sequence[Array]) -> tuple[Array, ...]:
        return *self, *other

    def __radd__(self, other: Sequence[Array]) -> tuple[Array, ...]:
        return *other, *self

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, ([cloud.copy() for cloud in self],)

    def __repr__(self) -> str:
        return f"StoredClouds({len(self)} snapshots, on disk)"


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Samples:
    """`positions[time][sample, dim]` at increasing `times`, in any order within a snapshot.

    Snapshots may differ in size, and in one dimension may be vectors. A row of NaNs is padding,
    and is dropped. They show the same particles each time, and all of them, unless they are
    `independent`: fresh draws from a large population. `nu` is the diffusivity, if it is known.
    Large samples that `read` finds in the package's own format stay there, and are read-only.
    `copy.deepcopy` loads them.
    """

    positions: Sequence[Array]
    times: Array
    independent: bool
    nu: float | None

    def __init__(
        self, positions: Any, times: ArrayLike, independent: bool = False, nu: float | None = None
    ) -> None:
        times = checks.increasing("times", times, 2)
        clouds = positions if isinstance(positions, StoredClouds) else _clouds(positions)
        if len(clouds) != times.size:
            raise InputError(
                f"There are {len(clouds)} snapshots, but {times.size} times. Order the positions "
                "as positions[time][sample, dim]."
            )
        if not isinstance(independent, bool | np.bool_):
            raise InputError(f"independent must be True or False, but is {independent!r}.")
        vars(self).update(
            positions=clouds,
            times=times,
            independent=bool(independent),
            nu=None if nu is None else checks.number("nu", nu),
        )

    @property
    def dim(self) -> int:
        clouds = self.positions
        return clouds.dim if isinstance(clouds, StoredClouds) else clouds[0].shape[1]

    @property
    def sizes(self) -> np.ndarray:
        """The number of points in each snapshot."""
        clouds = self.positions
        return np.array(clouds.sizes if isinstance(clouds, StoredClouds) else [*map(len, clouds)])

    def __repr__(self) -> str:
        least, most = self.sizes.min(), self.sizes.max()
        count = f"{least} to {most}" if least < most else str(most)
        kind = "independent draws" if self.independent else "unlabelled particles"
        return (
            f"Samples({count} {kind} in {self.dim}D, {self.times.size} snapshots from "
            f"t = {self.times[0]:g} to {self.times[-1]:g})"
        )


def _clouds(positions: Any) -> tuple[Array, ...]:
    try:
        clouds = tuple(_cloud(f"positions[{k}]", x) for k, x in enumerate(positions))
    except TypeError:
        raise InputError("positions must list an array [sample, dim] for each time.") from None
    for k, x in enumerate(clouds):
        if x.shape[1] != clouds[0].shape[1]:
            raise InputError(
                f"positions[{k}] has {x.shape[1]} dimensions, but positions[0] has "
                f"{clouds[0].shape[1]}. Order each snapshot as [sample, dim]."
            )
    return clouds


def _cloud(name: str, values: Any) -> Array:
    x = checks.real_array(name, checks.unmasked(values))
    if x.ndim not in (1, 2) or 0 in x.shape[1:]:
        raise InputError(f"{name} must be ordered [sample, dim], but has shape {x.shape}.")
    x = x[:, None] if x.ndim == 1 else x
    if (padding := np.isnan(x).all(axis=1)).any():
        x = checks.finite(name, np.where(padding[:, None], 0, x))[~padding]
    if len(x) < FEWEST:
        raise InputError(
            f"{name} has {len(x)} points, but a snapshot needs at least {FEWEST}. Drop that time, "
            "or check that the order is [sample, dim]."
        )
    return checks.finite(name, x)
