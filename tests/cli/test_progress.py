import sys

import pytest
from mpi4py import MPI

from meanfield_fem.cli.progress import showing_progress


def count_up(quiet=False):
    with showing_progress(MPI.COMM_SELF, quiet) as progress:
        for i in range(1001):
            progress("solving", i / 1000)


def test_a_log_gets_a_few_plain_lines(capsys):
    count_up()
    lines = capsys.readouterr().err.splitlines()
    assert [line.partition("] ")[2] for line in lines] == ["solving: 0%", "solving: 100%"]


@pytest.mark.parametrize("quiet", [False, True])
def test_a_terminal_gets_a_bar_unless_quiet(capsys, monkeypatch, quiet):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    count_up(quiet)
    assert ("━" in capsys.readouterr().err) != quiet
