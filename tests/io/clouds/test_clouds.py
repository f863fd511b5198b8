import numpy as np
import pandas as pd
import pytest
import scipy.io

import meanfield_fem as mf
from meanfield_fem.cli import main
from meanfield_fem.core.errors import Unsettled

T = np.array([0, 0.5, 1.5, 2])
X = np.random.default_rng(0).normal(size=(4, 80, 12)).round(5)


def table(names, x=X):
    rows = pd.DataFrame(x[..., : len(names)].reshape(-1, len(names)), columns=list(names))
    return rows.assign(t=T.repeat(x.shape[1]))


def assert_holds(samples, clouds, independent=False, times=T):
    assert isinstance(samples, mf.Samples) and samples.independent == independent
    np.testing.assert_allclose(samples.times, times)
    for found, true in zip(samples.positions, clouds, strict=True):
        np.testing.assert_allclose(found[np.lexsort(found.T)], true[np.lexsort(true.T)])


@pytest.mark.parametrize("names", ["x", "xy", "xyz", [f"X{k}" for k in range(1, 13)]])
def test_a_table_without_ids_gives_samples_in_any_order_of_rows_and_columns(tmp_path, names):
    table(names).sample(frac=1, random_state=0).iloc[:, ::-1].to_csv(tmp_path / "a.csv", sep=";")
    assert_holds(mf.read(tmp_path / "a.csv"), X[..., : len(names)])


def test_unequal_sizes_or_the_hint_mean_fresh_draws():
    assert_holds(mf.read(table("xy")[3:]), [X[0, 3:, :2], *X[1:, :, :2]], independent=True)
    assert_holds(mf.read(table("xy"), independent=True), X[..., :2], independent=True)


@pytest.mark.parametrize(
    "other", [{"who": np.tile(range(80), 4)}, {"cells": X[..., 5].ravel()}], ids=["id", "density"]
)
def test_a_column_that_may_be_an_id_or_a_density_needs_the_hint(other):
    with pytest.raises(Unsettled, match="--samples"):
        mf.read(table("xy").assign(**other))
    assert_holds(mf.read(table("xy").assign(**other), samples=True), X[..., :2])


def test_detections_in_frames_and_pixels_become_the_users_units():
    spots = table(["x", "y", "mass", "ecc"]).assign(frame=lambda f: 2 * f.pop("t"))
    assert_holds(mf.read(spots, interval=0.5, pixel=3), 3 * X[..., :2])


def test_listed_columns_and_runs_are_read():
    runs = pd.concat([table(["a", "b"], k * X).assign(run=k) for k in (1, 2)])
    for k, run in enumerate(mf.read(runs, names={"x": "a,b"}), 1):
        assert_holds(run, k * X[..., :2])


@pytest.mark.parametrize(
    ("arrays", "hints"),
    [
        ({"samples": X, "t": T}, {}),
        ({"X": X.reshape(-1, 12), "t": T.repeat(80)}, {}),
        ({"X": X, "t": T}, {"samples": True}),
        ({"a": X.transpose(1, 2, 0)}, {"samples": True, "order": "ndt", "times": T}),
    ],
)
def test_arrays_give_samples(tmp_path, arrays, hints):
    np.savez(tmp_path / "a.npz", **arrays)
    assert_holds(mf.read(tmp_path / "a.npz", **hints), X)


def test_shuffled_positions_are_not_taken_for_trajectories():
    with pytest.raises(Unsettled, match="--samples"):
        mf.read({"positions": X[..., :3]})
    assert_holds(mf.read({"positions": X, "t": T}), X)


def test_a_matlab_cell_array_gives_ragged_samples(tmp_path):
    cells = np.fromiter((cloud[k:] for k, cloud in enumerate(X)), object)
    scipy.io.savemat(tmp_path / "a.mat", {"samples": cells, "t": T})
    assert_holds(mf.read(tmp_path / "a.mat"), cells, independent=True)


def test_a_profile_named_y_is_not_taken_for_points_in_a_plane():
    with pytest.raises(Unsettled, match="--name u="):
        mf.read(table("xy").assign(x=np.tile(np.arange(80) / 4, 4)))


def test_stored_trajectories_lose_their_identities_when_asked(tmp_path):
    mf.write(tmp_path / "a.h5", mf.Trajectories(X[..., :3], T))
    assert_holds(mf.read(tmp_path / "a.h5", samples=True), X[..., :3])


@pytest.mark.parametrize(
    ("source", "hints", "message"),
    [
        (table("xy").assign(species=["a", "b"] * 160), {}, "several species"),
        (table("xy"), {"box": 3}, "open space"),
        ({"u": X[:, :, 0], "t": T, "x": np.arange(80)}, {"samples": True}, "holds a density"),
    ],
)
def test_what_samples_cannot_hold_is_refused(source, hints, message):
    with pytest.raises(mf.InputError, match=message):
        mf.read(source, **hints)


@pytest.mark.mpi
def test_stored_samples_come_back(shared_tmp):
    clouds = [cloud[k:] for k, cloud in enumerate(X)]
    mf.write(shared_tmp / "a.h5", mf.Samples(clouds, times=T, independent=True, nu=0.25))
    assert_holds(samples := mf.read(shared_tmp / "a.h5"), clouds, independent=True)
    assert samples.nu == 0.25


def test_inspect_says_what_it_assumes_and_obeys_a_case_file(tmp_path, capsys):
    rows = table([f"x{k}" for k in range(5)])
    pd.concat([rows.assign(run=1), rows.assign(run=2)]).to_csv(tmp_path / "a.csv", index=False)
    assert main(["inspect", str(tmp_path / "a.csv")]) == 0
    printed = capsys.readouterr().out
    for fact in "2 of 2", "in 5D", "4 snapshots of 80", "--independent", "Give --nu":
        assert fact in printed
    (tmp_path / "a.toml").write_text('data = "a.csv"\nread.independent = true\nlearn.nu = 0.1')
    assert main(["inspect", str(tmp_path / "a.toml")]) == 0
    printed = capsys.readouterr().out
    assert "--independent" not in printed and "Nothing stands" in printed


def test_rounded_times_a_barcode_and_an_empty_z_change_nothing():
    rows = table("xy").assign(cell=[f"c{k}" for k in range(320)], z=np.nan)
    rows["t"] *= 1 + 6e-8 * (np.arange(320) % 2)
    assert_holds(mf.read(rows), X[..., :2])


def test_one_empty_cell_does_not_make_the_clouds_independent():
    (rows := table("xy")).loc[0, "y"] = np.nan
    assert_holds(mf.read(rows), [X[0, 1:, :2], *X[1:, :, :2]])


def test_listed_coordinates_mean_samples_whatever_else_is_there():
    for listed in "PC1, PC2", ["PC1", "PC2"]:
        assert_holds(mf.read(table(["PC1", "PC2", "PC3"]), names={"x": listed}), X[..., :2])


def test_a_ragged_list_gives_samples():
    clouds = [cloud[k:] for k, cloud in enumerate(X)]
    assert_holds(mf.read({"samples": clouds, "t": T}), clouds, independent=True)


def test_transposed_cells_need_their_order(tmp_path):
    cells = np.fromiter((cloud.T for cloud in X), object)
    scipy.io.savemat(tmp_path / "a.mat", {"samples": cells, "t": T})
    with pytest.raises(Unsettled, match="--order"):
        mf.read(tmp_path / "a.mat")
    assert_holds(mf.read(tmp_path / "a.mat", order="dn"), X)


def test_noisy_tracks_that_are_numbered_along_a_line_keep_their_identities():
    x = np.linspace(0, 8, 80)[:, None] + 0.3 * X[..., :1]
    assert isinstance(mf.read({"positions": x, "t": T}), mf.Trajectories)


def test_ids_that_only_number_each_frames_points_are_read_but_not_trusted():
    fit = mf.learn(mf.read(table("xy").assign(id=np.tile(range(80), 4))))
    assert not fit.trusted and "as samples" in fit.verdict


PADDED = np.where(np.arange(80)[:, None] < 70 + 3 * np.arange(4)[:, None, None], X, 0)


@pytest.mark.parametrize(
    ("source", "hints", "message"),
    [
        (table("xy").assign(well=["a", "b"] * 160, area=X[..., 5].ravel()), {}, "run=well"),
        (pd.concat([table("xy")] * 2), {}, "saved twice"),
        ({"samples": PADDED, "t": T}, {}, "Pad them with NaN"),
        (table(["x1", "y1"]), {"samples": True}, "no column for x"),
        (table("xy")[:242], {}, "snapshot at 2 needs at least 4"),
    ],
)
def test_what_would_be_misread_is_refused(source, hints, message):
    with pytest.raises(mf.InputError, match=message):
        mf.read(source, **hints)
