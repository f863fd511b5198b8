"""Meshes for the tests of the finite-element modules."""

import numpy as np
import pytest
from dolfinx import mesh as meshes
from mpi4py import MPI


@pytest.fixture
def box():
    """Make a mesh of [−half, half]ᵈ, with n cells of the named kind along each axis."""

    def make(kind, n, half, comm=MPI.COMM_WORLD):
        if kind == "interval":
            return meshes.create_interval(comm, n, [-half, half])
        dim = 2 if kind in ("triangle", "quadrilateral") else 3
        create = meshes.create_rectangle if dim == 2 else meshes.create_box
        corners = [np.full(dim, -float(half)), np.full(dim, float(half))]
        return create(comm, corners, [n] * dim, meshes.CellType[kind])

    return make


@pytest.fixture
def gaussian():
    """Make the centred normal density of x[dim or more, n]."""

    def make(dim, variance, mass=1.0):
        height = mass / (2 * np.pi * variance) ** (dim / 2)
        return lambda x: height * np.exp(-(x[:dim] ** 2).sum(axis=0) / (2 * variance))

    return make
