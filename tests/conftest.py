"""Fixtures shared by all tests. Those marked `mpi` also run on several ranks together."""

from pathlib import Path

import pytest
from hypothesis import settings
from mpi4py import MPI

from cases import DATA

settings.register_profile("quick", derandomize=True, max_examples=20, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data_dir():
    if not DATA.is_dir():
        pytest.skip(f"the reference data are not at {DATA}; set MEANFIELD_FEM_DATA")
    return DATA


@pytest.fixture
def shared_tmp(tmp_path):
    """A temporary folder that is the same on every rank."""
    yield Path(MPI.COMM_WORLD.bcast(str(tmp_path)))
    MPI.COMM_WORLD.barrier()
