"""A user's initial density, sampled and checked."""

from collections.abc import Callable

import dolfinx
import numpy as np
from numpy.typing import ArrayLike

from ..core.checks import real_array
from ..core.errors import InputError
from ..core.types import Array
from ..parallel import greatest, together
from .density import MeshDensity, is_scalar_lagrange
from .domain import largest
from .galerkin import Galerkin

type Initial = Callable[[Array], ArrayLike] | dolfinx.fem.Function

_COMPARED = 2**18  # points times ranks, in one search of another mesh


def sample(initial: Initial, galerkin: Galerkin) -> tuple[Array, Array]:
    """Return the density at the nodes [cell, node] and at the quadrature points. Collective."""
    domain, nodes = galerkin.domain, galerkin.element.dim
    reference = np.vstack([galerkin.element.points, galerkin.quadrature.reference])
    positions = domain.positions(reference)
    x = positions.reshape(-1, domain.dim)
    if isinstance(initial, dolfinx.fem.Function):
        values = _of_function(initial, galerkin, reference, x)
    else:
        with together(domain.comm):
            values = _of_callable(initial, x)
    peak = largest(values[np.isfinite(values)], domain.comm)
    with together(domain.comm):
        # A finite-element function dips between its nodes; that is lifted like any other ripple.
        dip = 0.25 if isinstance(initial, dolfinx.fem.Function) else 1e-3
        if (bad := np.flatnonzero(~np.isfinite(values) | (values < -dip * peak))).size:
            raise InputError(
                f"initial is {values[bad[0]]:g} at x = {x[bad[0]].round(6).tolist()}. "
                "A density must be finite, and 0 or more, all over the mesh."
            )
    values = values.reshape(positions.shape[:2])
    return values[:, :nodes], values[:, nodes:].ravel()


def _of_callable(initial: Callable[[Array], ArrayLike], x: Array) -> Array:
    if not callable(initial):
        raise InputError(
            "initial must be a function of x[3, n] or a dolfinx Function, "
            f"but is a {type(initial).__name__}."
        )
    padded = np.zeros((3, len(x)))
    padded[: x.shape[1]] = x.T
    values = real_array("initial(x)", initial(padded) if len(x) else 0.0)
    if values.shape not in ((), (len(x),), (1, len(x))):
        raise InputError(
            f"initial must map x[3, n] to n values, but gave shape {values.shape} for "
            f"n = {len(x)}. The coordinates are x[0], x[1] and x[2]."
        )
    return np.broadcast_to(values, (1, len(x)))[0]


def _of_function(
    initial: dolfinx.fem.Function, galerkin: Galerkin, reference: Array, x: Array
) -> Array:
    domain, space = galerkin.domain, initial.function_space
    if not is_scalar_lagrange(space) or space.mesh.topology.dim != domain.dim:
        raise InputError(f"initial must be in a scalar Lagrange space on a {domain.dim}D mesh.")
    if space.mesh is domain.mesh:
        element = space.element.basix_element
        basis = element.tabulate(0, reference.astype(element.dtype))[0, :, :, 0]
        return (initial.x.array[space.dofmap.list[: domain.cells]] @ basis.T).ravel()
    source = MeshDensity(space, initial.x.array[None], [0.0])
    # All ranks search for the same points and compare their findings, so each adds only a few.
    comm, values = domain.comm, np.empty(len(x))
    step = max(1, _COMPARED // comm.size**2)
    for first in range(0, greatest(len(x), comm), step):
        asked = comm.allgather(x[first : first + step])
        found = source.evaluate(np.concatenate(asked))[0]
        values[first : first + step] = np.split(found, np.cumsum([*map(len, asked)]))[comm.rank]
    return values
