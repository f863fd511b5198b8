"""The theory's claims, measured. Each study is a collective function that returns a `Study`."""

from importlib import import_module
from typing import Any

# Imported on first use, since some need DOLFINx.
_HOMES = {
    "identifiability": "spectra",
    "rank_experiments": "experiments",
    "prediction": "predictions",
    "trajectory_rate": "trajectories",
    "gap_bias": "trajectories",
    "coercivity": "coercive",
    "mesh_rate": "meshes",
    "basis_tradeoff": "meshes",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
