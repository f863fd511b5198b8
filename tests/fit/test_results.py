import gzip
import json
import os
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from cases import CASES, solve_on_line
from mpi4py import MPI

import meanfield_fem as mf
from meanfield_fem.fit import rates

NAMES = ["<script>", "=1+1 $\\x$"]
LAMMPS = os.environ.get("LAMMPS") or shutil.which("lmp")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def section(path, keyword):
    """Return the columns r, energy and force of a pair table."""
    lines = path.read_text().splitlines()
    start = lines.index(keyword)
    return np.loadtxt(lines[start + 3 :][: int(lines[start + 1].split()[1])]).T[1:]


@pytest.fixture(scope="module")
def flock():
    rng, (a, b) = np.random.default_rng(0), NAMES
    laws = {(a, a): lambda r: r, (a, b): lambda r: 2 * r, (b, a): lambda r: r / 2, (b, b): np.tanh}
    start, velocities = rng.normal(size=(2, 12, 8, 2))
    options = {"velocities": velocities, "species": NAMES * 4}
    paths = mf.simulate(
        laws, start, np.linspace(0, 1, 41), order=2, alignment=lambda r: np.exp(-r), **options
    )
    return paths, mf.learn(paths, order=2, alignment=True, basis=mf.BSplines(8.0, 12))


@pytest.fixture(scope="module")
def line():
    case, x, t = CASES["morse"], np.linspace(-8, 8, 121), np.linspace(0, 1, 41)
    data = mf.GridDensity(solve_on_line(case, x, t), [x], t, nu=case.nu)
    return data, mf.learn(data, method="probabilistic")


@pytest.mark.mpi
def test_every_curve_has_a_table_and_names_stay_text(flock, shared_tmp):
    paths, fit = flock
    names = fit.write(shared_tmp, paths, files=["<img src=x>.csv"])
    MPI.COMM_WORLD.barrier()
    found = summary(shared_tmp)
    assert found["left_out"] == []
    assert found["settings"]["species"] == NAMES
    assert len(found["curves"]) == 8
    for entry, curve in zip(found["curves"], fit.estimate.curves, strict=True):
        table = np.loadtxt(shared_tmp / entry["file"], delimiter=",", skiprows=1)
        np.testing.assert_allclose(table[:, 1], curve(table[:, 0]), atol=1e-12)
    assert (shared_tmp / "kernel.csv").read_text() == (shared_tmp / "kernel-1-1.csv").read_text()
    assert {"comparison.pdf", "residuals.png", "spectrum.pdf", "kernel.pdf"} < set(names)
    for html in fit._repr_html_(), (shared_tmp / "report.html").read_text():
        page = Page(html)
        assert "script" not in page.tags
        assert all(source.startswith("data:image/png") for source in page.sources)
        assert all(text in page.text for text in [*NAMES, fit.verdict])
    assert "<img src=x>.csv" in page.text


def test_the_modelled_rates_of_a_good_fit_are_the_observed_ones(flock):
    paths, fit = flock
    seen = rates.compare(fit.setting, fit.estimate.curves, fit.nu, paths)
    assert np.std(seen.observed - seen.modelled) < 0.01 * np.std(seen.observed)


@pytest.mark.parametrize("coupling", ["gravitational", "inertial"])
def test_the_modelled_rates_hold_the_masses_and_a_fitted_field(coupling):
    start, velocities = np.random.default_rng(0).normal(size=(2, 12, 5, 2))
    model, masses = {"order": 2, "coupling": coupling}, np.arange(1.0, 6)
    state = {"velocities": velocities, "masses": masses, "drift": lambda x: 1 - x}
    paths = mf.simulate(lambda r: r, start, np.linspace(0, 1, 41), **model, **state)
    fit = mf.learn(paths, alignment=False, drift=True, basis=mf.BSplines(12.0, 8), **model)
    seen = rates.compare(fit.setting, fit.estimate.curves, fit.nu, paths)
    assert np.std(seen.observed - seen.modelled) < 0.01 * np.std(seen.observed)


def test_the_modelled_alignment_ignores_inertia():
    start, velocities = np.random.default_rng(0).normal(size=(2, 12, 5, 2))
    model = {"order": 2, "coupling": "inertial"}
    state = {"velocities": velocities, "masses": np.arange(1.0, 6), "alignment": np.ones_like}
    paths = mf.simulate(lambda r: r, start, np.linspace(0, 1, 41), **model, **state)
    fit = mf.learn(paths, alignment=True, basis=mf.BSplines(12.0, 8), **model)
    seen = rates.compare(fit.setting, fit.estimate.curves, fit.nu, paths)
    assert np.std(seen.observed - seen.modelled) < 0.01 * np.std(seen.observed)


def test_a_prediction_asks_for_a_missing_nu_and_takes_it(flock, line):
    (paths, flocking), (data, fit) = flock, line
    for known, start, options in [
        (flocking, paths.positions[0, 0], {"species": paths.species}),
        (fit, data, {}),
    ]:
        with pytest.raises(mf.InputError, match="Pass nu="):
            replace(known, nu=None).predict(start, [0, 0.01], **options)
        assert replace(known, nu=None).predict(start, [0, 0.01], nu=0.3, **options).nu == 0.3


def test_a_fit_that_simulated_keeps_that_simulation(line):
    (seen,) = mf.learn(line[0]).comparisons
    np.testing.assert_array_equal(seen.observed[-1], line[0].u[-1])
    assert 0 < np.abs(seen.modelled - seen.observed).max() < 0.01 * seen.observed.max()


def test_a_direct_fit_keeps_its_weak_form_through_a_file(line, tmp_path):
    line[1].save(tmp_path / "fit.h5")
    (seen,) = mf.load(tmp_path / "fit.h5").comparisons
    assert np.std(seen.observed - seen.modelled) < 0.02 * np.std(seen.observed)


def test_a_failed_comparison_is_reported_and_the_fit_is_kept(flock, tmp_path):
    paths, fit = flock
    fit.write(tmp_path, mf.Trajectories(paths.positions, paths.times))
    (note,) = summary(tmp_path)["left_out"]
    assert note in Page((tmp_path / "report.html").read_text()).text
    assert mf.load(tmp_path / "fit.h5").verdict == fit.verdict


def test_a_result_is_replaced_only_when_asked_and_then_wholly(line, tmp_path):
    data, fit = line
    for name in "kernel-1-2.csv", "notes.csv":
        (tmp_path / name).write_text("old")
    for attempt in lambda: fit.write(tmp_path), lambda: fit.save(tmp_path / "notes.csv"):
        with pytest.raises(mf.InputError, match="overwrite=True"):
            attempt()
    names = replace(fit, noise_level=np.nan).write(tmp_path, data, overwrite=True)
    assert {path.name for path in tmp_path.iterdir()} == {*names, "notes.csv"}
    assert (tmp_path / "notes.csv").read_text() == "old"
    assert summary(tmp_path)["noise_level"] is None


def test_the_pair_table_counts_repulsion_as_positive_and_holds_the_mean(tmp_path):
    start = np.random.default_rng(0).normal(size=(10, 5, 2))
    mf.learn(mf.simulate(lambda r: 2 * r, start, np.linspace(0, 0.5, 21))).write(tmp_path)
    r, energy, force = section(tmp_path / "pair.table", "KERNEL")
    assert r[0] > 0
    bulk = (r > 0.5) & (r < 2.5)
    np.testing.assert_allclose(force[bulk], -2 * r[bulk] / 5, rtol=0.01)
    np.testing.assert_allclose(-np.gradient(energy, r)[bulk], force[bulk], rtol=0.01)


@pytest.mark.skipif(not LAMMPS, reason="LAMMPS is neither `lmp` on the PATH nor named by $LAMMPS")
def test_lammps_reproduces_the_forces_of_a_melt_from_the_table(data_dir, tmp_path):
    lines = gzip.decompress((data_dir / "lj_melt" / "dump.lammpstrj.gz").read_bytes()).splitlines()
    frames = np.array([np.loadtxt(lines[k * 4009 + 9 : (k + 1) * 4009]) for k in (8, 9, 10)])
    frames = np.array([frame[frame[:, 0].argsort()] for frame in frames])
    x, forces, side = frames[..., 2:5], frames[..., 5:8], float(lines[5].split()[1])
    mf.learn(mf.Trajectories(x[:2], [0, 1], forces=forces[:2], box=side)).write(tmp_path)
    atoms = "".join(f"create_atoms 1 single {a} {b} {c} remap yes\n" for a, b, c in x[2] % side)
    script = f"""region cube block 0 {side} 0 {side} 0 {side}
        create_box 1 cube
        {atoms}
        mass 1 1
        pair_style table linear 100000
        pair_coeff 1 1 pair.table KERNEL
        neigh_modify one 20000 page 1000000
        run 0
        write_dump all custom forces.txt fx fy fz modify sort id format float %.12g
    """
    (tmp_path / "in.melt").write_text(script)
    subprocess.run([LAMMPS, "-in", "in.melt"], cwd=tmp_path, check=True, timeout=120)
    error = np.loadtxt(tmp_path / "forces.txt", skiprows=9) - forces[2]
    print(f"relative error {np.linalg.norm(error) / np.linalg.norm(forces[2]):.2e}")
    assert np.linalg.norm(error) < 0.01 * np.linalg.norm(forces[2])
