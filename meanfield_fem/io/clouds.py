"""Samples from clouds of points, in the user's units, and from data with identities."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.samples import Samples
from ..core.trajectories import Trajectories
from ..core.types import Array
from .hints import Hints
from .track_units import Clock, timing

MIXED = "has several species, but samples are of one. Keep the points of one species."


def from_clouds(
    clouds: Sequence[Array], times: Array, clock: Clock, hints: Hints, nu: Any = None
) -> Samples:
    """Return clouds[time][sample, dim] without the points that have a NaN, or a constant z.

    Clouds of unequal sizes cannot be the same particles, and so are independent.
    """
    if needless := {"box", "periodic", "masses", "counts"} & set(hints.given()):
        raise InputError(
            f"holds samples, which are alike and in open space. Leave out --{min(needless)}."
        )
    times, _, _, stretch = timing(times, clock, hints)
    pixel = hints.pixel or 1.0
    clouds = [cloud[~np.isnan(cloud).any(axis=1)] * pixel for cloud in clouds]
    if all(cloud.shape[1] == 3 for cloud in clouds):
        z = np.concatenate([cloud[:, 2] for cloud in clouds])
        clouds = [cloud[:, :2] for cloud in clouds] if (z == z[:1]).all() else clouds
    if nu is not None:
        nu = nu * pixel**2 / stretch
    nu = nu if hints.nu is None else hints.nu
    independent = hints.independent or len(set(map(len, clouds))) > 1
    return Samples(clouds, times=times * stretch, independent=independent, nu=nu)


def from_rows(points: Array, times: Array, clock: Clock, hints: Hints, nu: Any = None) -> Samples:
    """Return points[row, dim], which are seen at times[row], in any order."""
    order = np.argsort(times, kind="stable")
    distinct, starts = np.unique(times[order], return_index=True)
    return from_clouds(np.split(points[order], starts[1:]), distinct, clock, hints, nu)


def unlabelled(data: Any, hints: Hints) -> list[Samples]:
    """Return as samples, one for each run, what a reader has already put in the user's units."""
    if isinstance(data, Samples):
        return [replace(data, independent=True) if hints.independent else data]
    if not isinstance(data, Trajectories):
        raise InputError("holds a density, not points. Leave out --samples and --independent.")
    if data.box is not None:
        raise InputError("has a periodic box, but samples are in open space. Leave out --samples.")
    if len(data.kinds[0]) > 1:
        raise InputError(MIXED)
    if data.masses is not None and np.ptp(data.masses):
        raise InputError("has unequal masses, but samples are alike. Leave out --samples.")
    stated = Hints(independent=hints.independent, nu=data.nu)
    runs = []
    for run in range(data.positions.shape[0]):
        x = data.frames("positions", slice(run, run + 1), slice(None))[0]
        seen = np.isfinite(x).all(axis=2).any(axis=1)
        runs.append(from_clouds(list(x[seen]), data.times[seen], Clock.TIME, stated))
    return runs
