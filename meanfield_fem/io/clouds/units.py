"""Samples from clouds of points, in the user's units, and from data with identities."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...core import checks
from ...core.errors import InputError, Unsettled
from ...core.samples import FEWEST, Samples
from ...core.trajectories import Trajectories
from ...core.types import Array
from ..hints import Hints
from ..times import Clock, timing

MIXED = "has several species, but samples are of one. Keep the points of one species."


def from_clouds(
    clouds: Sequence[Array], times: Array, clock: Clock, hints: Hints, nu: Any = None
) -> Samples:
    """Return clouds[time][sample, dim] without the points that have a NaN, or a constant z.

    Clouds of unequal sizes cannot be the same particles, and so are independent. A point that
    lacks only some of its coordinates was there, and counts towards that size.
    """
    if needless := {"box", "periodic", "masses", "counts"} & set(hints.given()):
        raise InputError(
            f"holds samples, which are alike and in open space. Leave out --{min(needless)}."
        )
    if times.size != len(clouds):
        raise InputError(f"has {len(clouds)} snapshots, but {times.size} times. Give one for each.")
    if times.size < 2:
        raise InputError("holds one snapshot. Give those of all times together.")
    times, _, _, stretch = timing(times, clock, hints)
    pixel = hints.pixel or 1.0
    sizes = {np.count_nonzero(~np.isnan(cloud).all(axis=1)) for cloud in clouds}
    clouds = [cloud[~np.isnan(cloud).any(axis=1)] * pixel for cloud in clouds]
    for time, cloud in zip(times, clouds, strict=True):
        if len(cloud) < FEWEST:
            raise InputError(
                f"the snapshot at {time:.10g} needs at least {FEWEST} points with every "
                f"coordinate, but has {len(cloud)}. Correct that time, or remove its points."
            )
    if all(map(_is_copied, clouds)):
        raise InputError("holds every point several times, as if saved twice. Remove the copies.")
    if all(cloud.shape[1] == 3 for cloud in clouds):
        z = np.concatenate([cloud[:, 2] for cloud in clouds])
        clouds = [cloud[:, :2] for cloud in clouds] if (z == z[:1]).all() else clouds
    nu = hints.viscosity(nu, stretch)
    independent = hints.independent or len(sizes) > 1
    return Samples(clouds, times=times * stretch, independent=independent, nu=nu)


def from_rows(points: Array, times: Array, clock: Clock, hints: Hints, nu: Any = None) -> Samples:
    """Return points[row, dim], which are seen at times[row], in any order."""
    order = np.argsort(times, kind="stable")
    times = times[order]
    # Times that differ by their rounding alone, even in single precision, are one.
    slack = 2e-7 * np.minimum(np.abs(times), np.ptp(times))
    starts = np.flatnonzero(np.diff(times, prepend=-np.inf) > slack)
    return from_clouds(np.split(points[order], starts[1:]), times[starts], clock, hints, nu)


def oriented(arrays: Mapping[str, Any], hints: Hints) -> list[Array]:
    """Return as [sample, dim] the named arrays, which each hold one snapshot."""
    order = (hints.order or "nd").lower().replace("t", "")
    checks.choice("the order of a snapshot's axes", order, ["nd", "dn", "n"])
    clouds: list[Array] = []
    for name, array in arrays.items():
        x = checks.real_array(name, array)
        x = np.where(np.ma.getmaskarray(array), np.nan, x)
        x = x.reshape(-1, 1) if x.ndim < 2 else x.T if order == "dn" else x
        if x.ndim > 2 or (clouds and x.shape[1] != clouds[0].shape[1]):
            raise InputError(
                f"{name} has shape {np.shape(array)}. Save every snapshot as [sample, dim], in "
                "the same dimension."
            )
        if len(x) <= x.shape[1] and not hints.order:
            raise Unsettled(
                f"{name} has shape {x.shape}, which does not look like [sample, dim]. State its "
                "axes with --order, from n (sample), d (dimension) and t, as in dn or tn.",
                f"{len(arrays)} arrays.",
            )
        clouds.append(x)
    return clouds


def _is_copied(cloud: Array) -> bool:
    """Does each of many points come equally often, and more than once?"""
    if np.count_nonzero((cloud == cloud[0]).all(axis=1)) < 2:
        return False
    counts = np.unique(cloud, axis=0, return_counts=True)[1]
    return counts.size >= 10 and not np.ptp(counts)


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
