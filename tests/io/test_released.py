"""Files that released versions stored still open, whole, and their checkpoints still resume."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from mpi4py import MPI
from stored import make

import meanfield_fem as mf
from meanfield_fem.io.archive import VERSION
from meanfield_fem.learning.trail import Trail

STORED = Path(make.__file__).parent
pytestmark = pytest.mark.mpi


@pytest.fixture(params=range(1, VERSION + 1))
def folder(request, shared_tmp):
    """A copy of one format version's files. Every version must have some."""
    if MPI.COMM_WORLD.rank == 0:
        shutil.copytree(STORED / str(request.param), shared_tmp / "stored")
    MPI.COMM_WORLD.barrier()
    return shared_tmp / "stored"


def assert_same(found, true, name=""):
    if isinstance(true, dict):
        assert found == pytest.approx(true, rel=1e-9), name
    elif true is None or np.asarray(true).dtype.kind in "UO":
        np.testing.assert_array_equal(found, true, err_msg=name)
    else:
        found, true = np.asarray(found, float), np.asarray(true, float)
        np.testing.assert_allclose(found, true, 1e-9, 1e-12, err_msg=name, strict=True)


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("grid", "u axes periodic"),
        ("torus", "u axes periodic"),
        ("trajectories", "positions velocities forces masses species box"),
        ("samples", "positions independent"),
    ],
)
def test_stored_data_are_their_closed_forms(folder, name, parts):
    found, true = mf.read(folder / f"{name}.h5"), make.DATA[name]()
    assert type(found) is type(true)
    for part in "times", "nu", *parts.split():
        a, b = getattr(found, part), getattr(true, part)
        for pair in zip(a, b, strict=True) if isinstance(b, tuple) else [(a, b)]:
            assert_same(*pair, part)


def test_a_stored_density_on_a_mesh_is_its_polynomial(folder):
    density, points = mf.read(folder / "mesh.h5"), np.random.default_rng(0).random((50, 2))
    assert_same(density.evaluate(points), [make.quadratic(points.T, t) for t in make.R])
    assert_same(density.times, make.R)
    assert density.nu == make.NU and not any(density.periodic)


@pytest.mark.parametrize("name", make.FITS)
def test_a_stored_fit_holds_the_true_kernel_and_says_what_it_said(folder, name):
    fit = mf.load(folder / f"fit-{name}.h5")
    assert all(curve.exploration.error(curve, lambda r: r) < 0.05 for curve in fit.estimate.curves)
    fit.save(folder / "again.h5")
    for each in fit, mf.load(folder / "again.h5"):
        told = make.answers(each)
        for part, said in json.loads((folder / "answers.json").read_text())[name].items():
            assert_same(told[part], said, part)


def test_stored_fits_predict_the_closed_forms(folder):
    start, exact = (lambda x: make.bumps(x[0], 0)), make.bumps(make.X, make.TIMES[:2, None])
    for name, options in ("grid", {}), ("parametric", {}), ("mesh", {"mesh": make.line()}):
        density = mf.load(folder / f"fit-{name}.h5").predict(start, make.TIMES[:2], **options)
        np.testing.assert_allclose(density.evaluate(make.X), exact, atol=0.005)
    x = make.contracting().positions
    paths = mf.load(folder / "fit-trajectories.h5").predict(
        x[:, 0], make.TIMES, species=make.SPECIES
    )
    np.testing.assert_allclose(paths.positions, x, atol=0.01)
    pairs = make.pairs()
    applied = mf.load(folder / "fit-operator.h5").predict(pairs.u.u)
    np.testing.assert_allclose(applied, pairs.f.u, atol=0.01)


def resumed_and_whole(folder, name):
    """Return the results of a resumed and of an uninterrupted job, which must take more steps."""
    checkpoint = mf.Checkpoint(folder / f"checkpoint-{name}")
    assert checkpoint.path.is_dir()
    resumed = make.JOBS[name](progress=(rest := make.Steps()), checkpoint=checkpoint)
    whole = make.JOBS[name](progress=(steps := make.Steps()))
    assert rest.count < steps.count
    assert not checkpoint.path.exists()
    return resumed, whole


def test_a_stored_solve_goes_on_to_the_closed_form(folder):
    resumed, whole = (run.evaluate(make.X) for run in resumed_and_whole(folder, "forward"))
    np.testing.assert_allclose(resumed, whole, atol=1e-5)
    np.testing.assert_allclose(resumed, make.bumps(make.X, make.TIMES[:, None]), atol=0.002)


def test_a_stored_descent_goes_on_to_the_uninterrupted_fit(folder):
    resumed, whole = resumed_and_whole(folder, "likelihood")
    assert whole.exploration.error(resumed.kernel, whole.kernel) < 1e-3
    assert whole.exploration.error(resumed.kernel, lambda r: r) < 0.02


def test_a_stored_descent_on_a_plane_keeps_its_kernel_under_another_initial_prior(folder):
    checkpoint, held = mf.Checkpoint(folder / "checkpoint-plane"), []
    with pytest.MonkeyPatch.context() as patch:
        revisit = Trail._revisit
        patch.setattr(Trail, "_revisit", lambda *given: held.append(revisit(*given)) or held[-1])
        resumed = make.JOBS["plane"](checkpoint=checkpoint)
    assert resumed.exploration.error(held[-1].law.kernel, lambda r: r) < 0.05
    assert resumed.trusted and resumed.exploration.error(resumed.kernel, lambda r: r) < 0.02


def test_a_stored_study_goes_on_to_the_uninterrupted_one(folder):
    resumed, whole = resumed_and_whole(folder, "study")
    for line, true in zip(resumed.lines, whole.lines, strict=True):
        np.testing.assert_allclose(line.y, true.y, rtol=1e-6, atol=1e-12)
