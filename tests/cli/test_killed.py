"""Commands that are killed or signalled, in real processes."""

import signal

import kills
import numpy as np
import pytest

from meanfield_fem.cli import main


@pytest.fixture
def job(tmp_path):
    """The arguments of a solve whose uninterrupted result is in tmp_path/whole."""
    (case := tmp_path / "case.toml").write_text(kills.CASE.format(end=4))
    assert main(["forward", str(case), "--out", str(tmp_path / "whole")]) == 0
    return ["forward", str(case), "--out", str(tmp_path / "out")]


def test_three_kills_on_changing_ranks_end_at_the_uninterrupted_result(job, tmp_path, capsys):
    rng, head = np.random.default_rng(0), tmp_path / "out/checkpoint-forward/checkpoint.h5"
    for ranks in 2, 1, 2:
        kills.kill_at_random(kills.start(job, ranks), head, rng)
    assert main(job) == 0
    assert "Resuming" in capsys.readouterr().err
    assert kills.difference(tmp_path / "whole", tmp_path / "out") < 1e-6
    assert not head.parent.exists()


def test_a_signalled_job_ends_with_75_and_only_force_discards_its_work(job, tmp_path, capsys):
    running = kills.start(job, 2)
    kills.wait_for_save(running, head := tmp_path / "out/checkpoint-forward/checkpoint.h5")
    running.send_signal(signal.SIGUSR1)
    status, log = kills.finish(running)
    assert status == 75, log
    assert log.count("stopped by a signal") == 1
    assert all(line.isprintable() for line in log.split("\n"))

    saved = head.read_bytes()
    (tmp_path / "case.toml").write_text(kills.CASE.format(end=0.1))
    assert main(job) == 2
    assert "other inputs (times)" in capsys.readouterr().err
    assert head.read_bytes() == saved
    assert main([*job, "--force"]) == 0
    assert not head.parent.exists()
