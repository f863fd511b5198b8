"""From particles to a density: the empirical measure of all runs, on a grid or a mesh."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from .core import checks
from .core.errors import InputError
from .core.grid import GridDensity, is_even
from .core.trajectories import Trajectories
from .core.types import Array
from .parallel import Comm, share, together, total, world

if TYPE_CHECKING:
    from .fem.density import MeshDensity

MOST_BINS = 2**30


def to_density(
    paths: Trajectories,
    axes: Sequence[ArrayLike] | None = None,
    *,
    mesh: Any = None,
    smoothing: float = 0.0,
    species: Any = None,
    comm: Comm | None = None,
) -> "GridDensity | MeshDensity":
    """Return the density of the particles, or of one `species`, in each frame. Collective.

    Each particle has mass 1/(runs × particles), and adds none while it is absent or outside.
    `axes` are the centres of even bins, whose histogram may be blurred by a Gaussian with the
    standard deviation `smoothing`. On a `mesh`, a particle is shared among its cell's vertices.
    """
    if not isinstance(paths, Trajectories):
        raise InputError(f"to_density takes Trajectories, but got a {type(paths).__name__}.")
    if (axes is None) == (mesh is None):
        raise InputError("Give exactly one of axes and mesh.")
    labels, kinds = paths.kinds
    if species is not None and species not in labels:
        raise InputError(f"species is {species!r}, but the particles' are {labels}.")
    chosen = slice(None) if species is None else kinds == labels.index(species)
    smoothing = checks.number("smoothing", smoothing)
    if axes is not None:
        return _on_grid(paths, chosen, axes, smoothing, world(comm))
    if smoothing:
        raise InputError("smoothing is for grids. On a mesh, use larger cells.")
    return _on_mesh(paths, chosen, mesh)


def _on_grid(
    paths: Trajectories, chosen: Any, axes: Sequence[ArrayLike], smoothing: float, comm: Comm
) -> GridDensity:
    if len(axes) != paths.dim or paths.dim > 3:
        raise InputError(
            f"axes must list a vector for each of the particles' {paths.dim} dimensions, and a "
            "density has at most 3. In one dimension, write axes=[x]."
        )
    centres = [checks.increasing(name, x, 4) for name, x in zip("xyz", axes, strict=False)]
    if not all(map(is_even, centres)):
        raise InputError("axes are the centres of the bins, and must be evenly spaced.")
    shape = np.array([x.size for x in centres])
    if paths.times.size * shape.prod(dtype=float) > MOST_BINS:
        raise InputError(f"The frames would have over {MOST_BINS:,} bins. Use coarser axes.")
    widths = np.array([np.ptp(x) for x in centres]) / (shape - 1)
    lower = np.array([x[0] for x in centres]) - widths / 2
    periods, extent = _periods(paths), shape * widths
    periodic = _closes(periods, extent)
    counts = np.zeros((paths.times.size, *shape))
    with together(comm):
        for k in share(paths.times.size, comm):
            for x in _points(paths, chosen, k, lower, periods):
                bins = np.floor((x - lower) / widths)
                bins = np.where(periodic, bins % shape, bins)
                inside = bins[((bins >= 0) & (bins < shape)).all(axis=1)].astype(int)
                np.add.at(counts[k], tuple(inside.T), 1)
    edges = [a + h * np.arange(n + 1) for a, h, n in zip(lower, widths, shape, strict=True)]
    facts: dict[str, Any] = {"nu": _viscosity(paths), "periodic": periodic}
    population = _population(paths, chosen)
    histogram = GridDensity.from_counts(
        total(counts, comm), edges, paths.times, population, **facts
    )
    if not smoothing:
        return histogram
    modes = ["reflect", *np.where(periodic, "wrap", "reflect")]
    u = ndimage.gaussian_filter(histogram.u, [0, *(smoothing / widths)], mode=modes, truncate=6)
    return GridDensity(u, histogram.axes, paths.times, **facts)


def _on_mesh(paths: Trajectories, chosen: Any, mesh: Any) -> "MeshDensity":
    """Return uᵢ = Σ wᵢ(X) / ∫ wᵢ over linear elements w, which keeps both mass and sign."""
    import dolfinx

    from .fem.density import MeshDensity
    from .fem.domain import Domain
    from .fem.quadrature import Quadrature
    from .fem.unknowns import Unknowns

    domain, periods = Domain(mesh), _periods(paths)
    if domain.dim != paths.dim:
        raise InputError(f"The mesh is {domain.dim}D, but the particles move in {paths.dim}D.")
    periodic = _closes(periods, domain.extent)
    domain = Domain(mesh, periodic)
    space = dolfinx.fem.functionspace(mesh, ("Lagrange", 1))
    element, unknowns = space.element.basix_element, Unknowns(domain, space)
    rule = Quadrature(domain, element, 1 + domain.volume_degree)
    volumes = unknowns.assemble(rule.test_values(np.ones((1, rule.weights.size))))
    u = []
    for k in range(paths.times.size):
        with together(domain.comm):
            x = np.vstack(list(_points(paths, chosen, k, domain.box[0], periods)))
        _, cells, reference = domain.locate(x)
        shares = np.zeros((domain.cells, element.dim))
        hats = element.tabulate(0, reference.astype(element.dtype))[0, :, :, 0]
        np.add.at(shares, cells, hats.clip(0))
        u.append(unknowns.dofs(unknowns.assemble(shares[None]) / volumes)[0])
    values = np.array(u) / _population(paths, chosen)
    return MeshDensity(space, values, paths.times, _viscosity(paths), periodic)


def _points(
    paths: Trajectories, chosen: Any, k: int, lower: Array, periods: Array
) -> Iterator[Array]:
    """Yield the particles present in frame k as [point, dim], wrapped to lie above `lower`."""
    runs, _, count, dim = paths.positions.shape
    batch, wraps = max(1, 2**20 // count), periods > 0
    for run in range(0, runs, batch):
        x = paths.frames("positions", slice(run, run + batch), slice(k, k + 1))[:, 0, chosen]
        x = x[np.isfinite(x).all(axis=-1)].reshape(-1, dim)
        x[:, wraps] = lower[wraps] + (x - lower)[:, wraps] % periods[wraps]
        yield x


def _periods(paths: Trajectories) -> Array:
    """Return the box's sides, with 0 along open axes."""
    if paths.box is None:
        return np.zeros(paths.dim)
    boxes = paths.box.reshape(-1, paths.dim, paths.dim)
    if (boxes != np.diag(sides := np.diag(boxes[0]))).any():
        raise InputError("A density needs a fixed, rectangular box. Pass paths without this one.")
    return np.abs(sides)


def _closes(periods: Array, extent: Array) -> list[bool]:
    """Tell along which axes a domain is one whole period."""
    if ((periods > 0) & (extent > periods * (1 + 1e-6))).any():
        raise InputError(
            f"The domain spans {extent.tolist()}, which is more than the periodic box, "
            f"{periods.tolist()}. For n bins of a period L, use np.arange(n) * L / n."
        )
    return np.isclose(extent, periods, rtol=1e-6, atol=0).tolist()


def _population(paths: Trajectories, chosen: Any) -> int:
    return paths.positions.shape[0] * paths.kinds[1][chosen].size


def _viscosity(paths: Trajectories) -> float | None:
    # With velocities the noise may act on them, and is then no diffusion in space.
    return paths.nu if paths.velocities is None else None
