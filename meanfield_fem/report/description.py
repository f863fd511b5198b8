"""What a data set holds, and what stands in the way of learning from it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..convolution.grid import GridSampling
from ..core.grid import GridDensity, Replicates, is_even
from ..core.samples import Samples
from ..core.trajectories import Trajectories
from ..core.types import Array

BLOCK = 2**22  # values read at a time
SAME_PARTICLES = "the same particles at every time. If they are fresh draws, give --independent"


@dataclass
class Description:
    """Facts by name, and obstacles as sentences."""

    facts: dict[str, str] = field(default_factory=dict)
    obstacles: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        lines = [f"  {name:<11}{text}" for name, text in self.facts.items()]
        if not self.obstacles:
            return "\n".join([*lines, "Nothing stands in the way of learning."])
        return "\n".join([*lines, "In the way of learning:", *(f"  - {o}" for o in self.obstacles)])


def describe(data: Any) -> Description:
    """Describe what `read` or `read_mesh` returns. Collective for meshes."""
    if isinstance(data, Trajectories):
        return _trajectories(data)
    if isinstance(data, Samples):
        return _samples(data)
    if isinstance(data, Replicates):
        description = _grid(data.mean())
        description.facts["kind"] = f"{len(data.densities)} replicates of a density on a grid"
        return description
    if isinstance(data, GridDensity):
        return _grid(data)
    return _mesh_density(data) if hasattr(data, "space") else _mesh(data)


def _grid(density: GridDensity) -> Description:
    shape, times = tuple(density.u.shape[1:]), density.times
    about = Description({"kind": "density on a grid"})
    about.facts["shape"] = f"{times.size} snapshots of {' × '.join(map(str, shape))} points"
    for name, x, wraps in zip("xyz", density.axes, density.periodic, strict=False):
        about.facts[name] = _steps(x) + ", periodic" * wraps
    blank = GridDensity(
        np.zeros((1, *shape)), density.axes, [0], None, density.periodic, quantum=density.quantum
    )
    rule = GridSampling(blank)
    masses, low, high, missing = [], np.inf, -np.inf, 0
    for start in range(0, times.size, step := max(1, BLOCK // int(np.prod(shape)))):
        u = density.snapshots(start, start + step)
        missing += int(np.isnan(u).sum())
        low, high = float(np.nanmin(u, initial=low)), float(np.nanmax(u, initial=high))
        masses += rule.masses(np.nan_to_num(u)).tolist()
    if missing:
        about.facts["missing"] = f"{missing} samples, which count as 0 in the mass"
    return _density(about, density, np.array(masses), low, high, bool(missing))


def _mesh_density(density: Any) -> Description:
    about = Description(_mesh(density.mesh).facts)
    about.facts["kind"] = (
        f"density on a mesh, of degree {density.space.element.basix_element.degree}"
    )
    dofs = density.space.dofmap.index_map.size_global
    about.facts["shape"] = f"{density.times.size} snapshots of {dofs} values"
    low, high = density.extremes()
    return _density(about, density, density.mass(), low, high, False)


def _density(
    about: Description, density: Any, masses: Array, low: float, high: float, gaps: bool
) -> Description:
    about.facts["time"], about.facts["u"] = _steps(density.times), f"{low:.4g} to {high:.4g}"
    shown = masses[np.unique(np.linspace(0, masses.size - 1, 5).astype(int))]
    about.facts["mass"] = ", ".join(f"{mass:.6g}" for mass in shown) + " from first to last"
    about.facts["nu"] = (
        "not stated, so it would be estimated" if density.nu is None else f"{density.nu:g}"
    )
    change = np.ptp(masses) / max(np.abs(masses).max(), 1e-300)
    checks = {
        "One snapshot shows no motion. Give at least two.": masses.size < 2,
        "The density has no positive mass. Check which variable is u.": masses.max() <= 0,
        f"The mass changes by {change:.0%}, but the equation conserves it. If individuals are born "
        "or die, add --growth.": change > 0.03 and not gaps,
        f"u falls to {low:.3g}, far below 0. Check its background.": low < -0.2 * abs(high),
    }
    about.obstacles = [sentence for sentence, holds in checks.items() if holds]
    return about


def _mesh(mesh: Any) -> Description:
    dim, x = mesh.topology.dim, mesh.geometry.x
    ends = np.array(mesh.comm.allgather([x.min(0, initial=np.inf), x.max(0, initial=-np.inf)]))
    curved = ", curved" * (mesh.geometry.cmaps[0].degree > 1)
    cells, nodes = mesh.topology.index_map(dim).size_global, mesh.geometry.index_map().size_global
    facts = {
        "kind": "mesh",
        "cells": f"{cells} of type {mesh.basix_cell().name}{curved}; {nodes} nodes",
    }
    facts |= {
        "xyz"[a]: f"{ends[:, 0, a].min():.6g} to {ends[:, 1, a].max():.6g}" for a in range(dim)
    }
    return Description(facts, ["A mesh holds no density. Name it in a case file for `forward`."])


def _trajectories(paths: Trajectories) -> Description:
    runs, frames, count, dim = paths.positions.shape
    low, high = np.full(dim, np.inf), np.full(dim, -np.inf)
    fewest, most, tracks = count, 0, 0
    step = max(1, BLOCK // (count * dim))
    together = max(1, step // frames)
    for run in range(0, runs, together):
        before = np.zeros((min(together, runs - run), 1, count), bool)
        for start in range(0, frames, step):
            x = paths.frames("positions", slice(run, run + together), slice(start, start + step))
            low = np.fmin(low, np.nanmin(x, (0, 1, 2), initial=np.inf))
            high = np.fmax(high, np.nanmax(x, (0, 1, 2), initial=-np.inf))
            present = np.isfinite(x).all(axis=3)
            fewest, most = (
                int(present.sum(2).min(initial=fewest)),
                int(present.sum(2).max(initial=most)),
            )
            tracks += int(np.sum(present & ~np.concatenate([before, present[:, :-1]], axis=1)))
            before = present[:, -1:]
    number = f"{most}" if fewest == most else f"{fewest} to {most}"
    facts = {
        "kind": f"trajectories in {dim}D",
        "shape": f"{runs} run{'s' * (runs > 1)} of {frames} frames, with {number} particles",
        "tracks": f"{tracks} unbroken",
        "time": _steps(paths.times),
    }
    facts |= {name: f"{a:.6g} to {b:.6g}" for name, a, b in zip("xyz", low, high, strict=False)}
    held = [name for name in ("velocities", "forces", "masses") if getattr(paths, name) is not None]
    facts["with"] = ", ".join(held) or "positions only"
    if paths.species is not None:
        labels, kinds = paths.kinds
        facts["species"] = ", ".join(
            f"{n} of {s!r}" for s, n in zip(labels, np.bincount(kinds), strict=True)
        )
    if paths.box is not None:
        sides = np.linalg.norm(paths.box, axis=-1).reshape(-1, dim)[0]
        facts["box"] = " × ".join(f"{side:.6g}" if side else "open" for side in sides)
    checks = {
        "No frame holds two particles, so nothing interacts. Add the other bodies.": most < 2,
        "One frame of positions shows no motion.": frames < 2 and not set(held) - {"masses"},
    }
    return Description(facts, [sentence for sentence, holds in checks.items() if holds])


def _samples(samples: Samples) -> Description:
    sizes, dim = samples.sizes.tolist(), samples.dim
    number = f"{min(sizes)}" + f" to {max(sizes)}" * (max(sizes) > min(sizes))
    low = np.min([cloud.min(axis=0) for cloud in samples.positions], axis=0)
    high = np.max([cloud.max(axis=0) for cloud in samples.positions], axis=0)
    facts = {
        "kind": f"samples in {dim}D, without identities",
        "shape": f"{len(sizes)} snapshots of {number} points",
        "taken as": "fresh draws from a large population"
        if samples.independent
        else SAME_PARTICLES,
        "time": _steps(samples.times),
    }
    ranges = (
        zip("xyz", low, high, strict=False) if dim < 4 else [(f"x1…x{dim}", min(low), max(high))]
    )
    facts |= {name: f"{a:.6g} to {b:.6g}" for name, a, b in ranges}
    facts["nu"] = "not stated" if samples.nu is None else f"{samples.nu:g}"
    unknown = dim > 3 and samples.nu is None
    return Description(facts, ["Above three dimensions ν must be known. Give --nu."] * unknown)


def _steps(values: Array) -> str:
    if values.size == 1:
        return f"{values[0]:.10g}"
    steps, span = np.diff(values), f"{values[0]:.10g} to {values[-1]:.10g}"
    if is_even(values):
        return f"{span}, every {steps.mean():.6g}"
    gaps = np.sum(steps > 5 * np.median(steps))
    return (
        f"{span}, in steps of {steps.min():.3g} to {steps.max():.3g}"
        + f", {gaps} of them long gaps" * bool(gaps)
    )
