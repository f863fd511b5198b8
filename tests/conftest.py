"""Fixtures shared by all tests. Those marked `mpi` also run on several ranks together."""

import sys
import time
from pathlib import Path

import pytest
from cases import DATA
from hypothesis import settings
from mpi4py import MPI

settings.register_profile("quick", derandomize=True, max_examples=20, deadline=None, database=None)
settings.load_profile("quick")


def abort_on_failure(report):
    """End the whole MPI job at the first failure: the other ranks may be waiting for this one."""
    world = MPI.COMM_WORLD
    if report.failed and world.size > 1:
        message = f"\nFAILED on rank {world.rank}: {report.nodeid}\n{report.longreprtext}"
        print(message, file=sys.__stderr__, flush=True)
        time.sleep(0.5)  # mpirun drops output that it has not forwarded yet
        world.Abort(1)


pytest_runtest_logreport = pytest_collectreport = abort_on_failure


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
