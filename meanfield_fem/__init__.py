"""Solve ∂ₜu = νΔu + ∇·[u (K∗u)], and learn the radial kernel K from observations.

Names are imported on first use, so that a fit from arrays pays for neither DOLFINx nor Matplotlib.
"""

from importlib import import_module
from typing import Any

from . import caches  # noqa: F401

_HOMES = {
    "BSplines": "core.bases",
    "Checkpoint": "io.checkpoint",
    "Fit": "fit",
    "ForwardSolver": "fem.solver",
    "Functions": "core.bases",
    "GridDensity": "core.grid",
    "InputError": "core.errors",
    "Logistic": "core.terms",
    "Library": "core.library",
    "MeshDensity": "fem.density",
    "NormalEquations": "core.equations",
    "OperatorData": "losses.operators.data",
    "Replicates": "core.grid",
    "Parametric": "inverse.parametric",
    "Samples": "core.samples",
    "SolverError": "core.errors",
    "Trajectories": "core.trajectories",
    "TrajectoryFile": "io.frames",
    "assemble": "learning",
    "example": "io.examples",
    "exploration": "learning",
    "learn": "learning",
    "load": "fit",
    "read": "io.reading",
    "read_mesh": "fem.msh",
    "simulate": "particles.simulation",
    "to_density": "bridge",
    "write": "io.writing",
}
_MODULES = {
    "studies": "studies",
    "inverse": "inverse",
    "kernels": "core.kernels",
    "operators": "losses.operators",
}

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{_MODULES[name]}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
