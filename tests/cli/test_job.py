"""How a job starts and ends, in real processes."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

MPIRUN = shutil.which("mpirun", path=Path(sys.executable).parent) or "mpirun"

ONE_RANK_FAILS = """
from meanfield_fem import InputError
from meanfield_fem.cli import job

def command(comm):
    if comm.rank == 1:
        raise {error}("only here")
    comm.barrier()

job.PATIENCE = 0.2
raise SystemExit(job.supervise(command))
"""


def python(*arguments, ranks=1):
    launcher = [MPIRUN, "-n", str(ranks)] if ranks > 1 else []
    command = [*launcher, sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def test_help_imports_no_numerical_library():
    result = python("-X", "importtime", "-m", "meanfield_fem", "learn", "--help")
    assert result.returncode == 0
    assert "--method" in result.stdout
    assert "numpy" not in result.stderr


@pytest.mark.parametrize(
    ("options", "cause"), [([], "no such file"), (["--nu", "much"], "invalid float value")]
)
def test_two_ranks_give_one_message_for_bad_input(tmp_path, options, cause):
    arguments = ["learn", tmp_path / "a.npz", "--out", tmp_path / "out", *options]
    result = python("-m", "meanfield_fem", *arguments, ranks=2)
    assert result.returncode == 2
    (message,) = result.stderr.splitlines()
    assert cause in message


@pytest.mark.parametrize(("error", "status"), [("KeyError", 1), ("InputError", 2)])
def test_a_rank_that_fails_alone_ends_the_job(error, status):
    result = python("-c", ONE_RANK_FAILS.format(error=error), ranks=2)
    assert result.returncode == status
    assert "only here" in result.stderr
