"""`meanfield-fem study`."""

import csv
import json

import numpy as np
import pytest
from cases import CASES, solve_on_line

from meanfield_fem.cli import main


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path, case = tmp_path_factory.mktemp("study") / "u.npz", CASES["morse"]
    x, t = np.linspace(-10, 10, 161), np.linspace(0, 1, 41)
    np.savez(path, x=x, t=t, u=solve_on_line(case, x, t, refine=2), nu=case.nu)
    return str(path)


def summary(out, *words):
    assert main(["study", *words, "--out", str(out), "--quiet"]) == 0
    assert (out / "study.png").read_bytes().startswith(b"\x89PNG")
    return json.loads((out / "study.json").read_text())


def test_identifiability_writes_its_spectrum_and_keeps_a_former_result(data, tmp_path):
    settings = "truth=morse", "basis={reach=12, size=30}"
    found = summary(tmp_path, "identifiability", data, "--set", *settings)
    assert found["version"] == 1
    assert found["findings"]["error inside"] < 0.05
    with (tmp_path / "study.csv").open(encoding="utf-8") as file:
        values = [float(row["y"]) for row in csv.DictReader(file) if row["line"] == "eigenvalue λ"]
    assert len(values) == found["findings"]["dimension"]
    assert values == sorted(values, reverse=True)
    assert main(["study", "identifiability", data, "--out", str(tmp_path)]) == 2


def test_an_experiment_with_hardly_any_mass_is_ranked_last(data, tmp_path):
    (case := tmp_path / "case.toml").write_text('[learn]\nmethod = "probabilistic"')
    states = 'candidates=["1e-3*exp(-x^2)", {gaussians=[{centre=0, width=0.5}]}]'
    words = data, "--case", str(case), "--set", states, "times={end=1, snapshots=11}"
    found = summary(tmp_path, "rank-experiments", *words)
    assert list(found["findings"]) == ["candidate 1", "candidate 0"]


@pytest.mark.mpi
def test_a_study_without_data_reports_its_slopes(shared_tmp):
    settings = "particles=[4, 8, 16]", "samples=256", "replicates=2"
    found = summary(shared_tmp, "coercivity", "--set", *settings)
    assert found["settings"]["particles"] == [4, 8, 16]
    assert min(line["slope"] for line in found["slopes"].values()) < 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["spectrum"], "rank-experiments"),
        (["identifiability"], "needs DATA"),
        (["gap-bias", "DATA"], "takes no DATA"),
        (["identifiability", "DATA", "--set", "tol=1"], "'tolerance'"),
        (["identifiability", "DATA", "--set", "tolerance=low"], "valid number"),
        (["identifiability", "DATA", "--set", "truth=open('x')"], "truth"),
        (["prediction", "DATA", "--set", "truth=morse"], "initial=... times=..."),
        (["gap-bias", "--set", "gaps=[1, 2.5]"], "integer"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(words, message, data, tmp_path, capsys):
    words = [data if word == "DATA" else word for word in words]
    assert main(["study", *words, "--out", str(tmp_path / "out")]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
