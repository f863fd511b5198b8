import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

import meanfield_fem as mf
from meanfield_fem.core import limits
from meanfield_fem.core.errors import Unsettled
from meanfield_fem.io.tracks import sightings

T = np.arange(30) / 20
ANGLES = T[:, None] + np.arange(5)
RADII = 1.0 + np.arange(5)[:, None]
X = RADII * np.stack([np.cos(ANGLES), np.sin(ANGLES)], axis=-1)
V = X[..., ::-1] * [-1, 1]
RAGGED = X.copy()
RAGGED[:4, 1] = RAGGED[20:, 2] = RAGGED[9, 3] = np.nan


def table(x=RAGGED, **more):
    frame, who = np.indices(x.shape[:2]).reshape(2, -1)
    rows = pd.DataFrame({"id": who + 7, "frame": frame, "x": x[..., 0].ravel()})
    rows = rows.assign(y=x[..., 1].ravel(), **more).dropna()
    return rows.sample(frac=1, random_state=0).reset_index(drop=True)


def test_trackpys_rows_are_sorted_into_tracks_and_its_mass_is_no_mass():
    rows = table(mass=np.arange(150.0) + 1).rename(columns={"id": "particle"})
    for frame in rows, rows.set_index("frame"), rows.set_index("frame", drop=False):
        paths = mf.read(frame, interval=0.05, pixel=2)
        assert_allclose(paths.positions[0], 2 * RAGGED)
        assert_allclose(paths.times, T)
        assert paths.masses is None


def test_trackmates_headers_and_loose_spots_are_left_out(tmp_path):
    lines = ["LABEL,ID,TRACK_ID,QUALITY,POSITION_X,POSITION_Y,POSITION_Z,POSITION_T,FRAME"]
    lines += 2 * ["Label,Spot ID,Track ID,Quality,X,Y,Z,T,Frame"]
    lines += [",,,(quality),(micron),(micron),(micron),(sec),", "ID999,999,,1.0,5.0,5.0,0.0,0.0,0"]
    for k, who, frame, x, y in table().itertuples():
        lines.append(f"ID{k},{k},{who},1.0,{x},{y},0.0,{T[frame]},{frame}")
    (path := tmp_path / "spots.csv").write_text("\n".join(lines) + "\n")
    paths = mf.read(path)
    assert_allclose(paths.positions[0], RAGGED)
    assert_allclose(paths.times, T)


def test_a_frame_rate_in_the_comments_sets_the_times_unless_overruled(tmp_path):
    rows = table(z=1.76).to_csv(sep="\t", header=False, index=False)
    (path := tmp_path / "walk.txt").write_text(
        "# framerate: 20 fps\n# id frame x/m y/m z/m\n" + rows
    )
    assert_allclose(mf.read(path).positions[0], RAGGED)
    assert_allclose(mf.read(path).times, T)
    assert_allclose(mf.read(path, interval=1).times, 20 * T)


def test_a_repeated_id_and_time_names_the_file_and_both_rows(tmp_path):
    rows = table()
    pd.concat([rows[:50], rows[3:4], rows[50:]]).to_csv(path := tmp_path / "a.csv", index=False)
    with pytest.raises(mf.InputError, match=r"a\.csv: row 52 repeats id .* row 5 has too"):
        mf.read(path)


def test_runs_start_together_and_keep_their_own_species():
    first = table(run="a", species=np.tile(list("ppqqq"), 30))
    second = table(-X, run="b", species=np.tile(list("qqppp"), 30))
    second["frame"] += 100
    paths = mf.read(pd.concat([second, first]), masses={"p": 2, "q": 3})
    assert_array_equal(paths.masses, np.where(paths.species == "p", 2, 3))
    for run, kind, expected in (0, "p", RAGGED[:, :2]), (1, "p", -X[:, 2:]), (1, "q", -X[:, :2]):
        held = paths.positions[run][:, paths.species == kind]
        assert_allclose(held[:, np.isfinite(held).any(axis=(0, 2))], expected)


def test_velocities_in_other_units_are_refused_until_a_hint_settles_them():
    rows = table(vx=V[..., 0].ravel(), vy=V[..., 1].ravel())
    with pytest.raises(Unsettled, match=r"--interval \(about 0\.050"):
        mf.read(rows)
    seen = np.where(np.isnan(RAGGED), np.nan, V)
    assert_allclose(mf.read(rows, interval=0.05).velocities[0], seen)
    per_frame = rows.assign(vx=rows.vx / 20, vy=rows.vy / 20)
    assert_allclose(mf.read(per_frame, interval=0.05, pixel=3).velocities[0], 3 * seen)


def test_tracks_at_interleaved_times_are_refused():
    rows = table(X)
    with pytest.raises(Unsettled, match="not seen at the same times"):
        mf.read(rows.assign(t=rows.frame + rows.id / 20).drop(columns="frame"))


@pytest.mark.parametrize("order", [1, 2])
def test_short_tracks_share_particles_and_give_the_same_kernel(monkeypatch, order):
    random = np.random.default_rng(0)
    start, times = random.uniform(-2, 2, (1, 12, 2)), np.arange(200) / 100
    x = mf.simulate(np.tanh, start, times, nu=0.01, seed=0).positions[0]
    rows = table(x)
    rows["id"] = 100 * rows.id + (rows.frame + rows.id) // 20
    apart = mf.read(rows)
    monkeypatch.setattr(sightings, "ROOMY", 0)
    shared = mf.read(rows)
    assert shared.positions.shape[2] <= 14 < 120 <= apart.positions.shape[2]
    one, other = (mf.assemble(paths, mf.BSplines(5.0, 8), order=order) for paths in (apart, shared))
    assert_allclose(one.A, other.A, rtol=1e-9, atol=1e-14)
    assert_allclose(one.b, other.b, rtol=1e-9, atol=1e-14)


def test_shared_particles_keep_runs_species_and_an_empty_frame_apart(monkeypatch):
    monkeypatch.setattr(sightings, "ROOMY", 0)
    random = np.random.default_rng(1)
    lengths = random.integers(1, 9, 400)
    who = np.repeat(np.arange(400), lengths)
    frames = random.integers(0, 60, 400)[who] + np.concatenate([*map(np.arange, lengths)])
    rows = {"id": who, "frame": frames, "x": 1.0 * who, "run": who % 2, "species": who % 3}
    paths = mf.read(pd.DataFrame(rows))
    x = paths.positions[..., 0]
    assert x.shape[2] < 50
    assert_array_equal(np.sort(x[np.isfinite(x)]), who)
    assert np.nanmax(np.abs(np.diff(x, axis=1))) == 0
    assert np.nanmax(np.abs(x % 3 - paths.species)) == 0


def test_tracks_that_cannot_fit_in_memory_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "memory", lambda: 10**8)
    who = np.arange(9000)
    rows = pd.DataFrame({"id": who, "frame": who, "x": 1.0 * who, "mass": 1.0 + who})
    with pytest.raises(mf.InputError, match=r"9,000 particles at 9,000 times needs about 0\.7 GB"):
        mf.read(rows)


def test_bodies_keep_their_order_and_julian_days_follow_the_velocities(tmp_path):
    files = [tmp_path / f"{name}.csv" for name in ("venus", "earth")]
    for k, (file, length) in enumerate(zip(files, (30, 20), strict=True)):
        state = np.column_stack([2.4e6 + T, X[:, k], V[:, k] / 86400])[:length]
        pd.DataFrame(state, columns=["JDTDB", "x", "y", "vx", "vy"]).to_csv(file, index=False)
    paths = mf.read(files, masses={"Earth": 6, "venus": 5})
    assert_allclose(paths.times, 86400 * T)
    assert_allclose(paths.positions[0, :20], X[:20, :2])
    assert np.isnan(paths.positions[0, 20:, 1]).all()
    assert_array_equal(paths.masses, [5, 6])
    assert_allclose(mf.read(files[0]).positions[0], X[:, :1])
    with pytest.raises(mf.InputError, match="but not for earth"):
        mf.read(files, masses={"venus": 5})


def test_arrays_keep_their_nans_in_any_layout(tmp_path):
    np.save(tmp_path / "a.npy", RAGGED)
    np.savez(tmp_path / "b.npz", X=RAGGED.transpose(1, 0, 2), t=T)
    savemat(tmp_path / "c.mat", {"x": RAGGED[..., 0].T, "y": RAGGED[..., 1].T, "time": T})
    np.savez(tmp_path / "d.npz", positions=RAGGED[None], times=T, masses=np.ones(5), nu=0.1)
    for name in "a.npy", "b.npz", "c.mat", "d.npz":
        paths = mf.read(tmp_path / name, interval=0.05)
        assert_array_equal(paths.positions[0], RAGGED)
        assert_allclose(paths.times, T)
    assert paths.nu == pytest.approx(0.1)


def test_an_array_that_seems_transposed_needs_its_order(tmp_path):
    np.save(path := tmp_path / "a.npy", X.transpose(1, 0, 2))
    with pytest.raises(Unsettled, match="--order ntd"):
        mf.read(path)
    assert_array_equal(mf.read(path, order="ntd").positions[0], X)
