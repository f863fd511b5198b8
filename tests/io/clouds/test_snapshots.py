"""A file for each snapshot."""

import numpy as np
import pandas as pd
import pytest

import meanfield_fem as mf
from meanfield_fem.cli import main
from meanfield_fem.parallel import on_root, world

T = np.array([0, 0.5, 2, 10])
X = np.random.default_rng(0).normal(size=(4, 80, 2)).round(5)
NAMES = [f"run3_t{t:g}.csv" for t in T]


def save(folder, names=NAMES, clouds=X, header=True, **columns):
    """Return the files in alphabetical order, as a shell lists them."""
    folder.mkdir(exist_ok=True)
    for k, (name, cloud) in enumerate(zip(names, clouds, strict=True)):
        if name.endswith(".npy"):
            np.save(folder / name, cloud)
        else:
            rows = pd.DataFrame(cloud, columns=["x", "y"])
            rows = rows.assign(**{key: values[k] for key, values in columns.items()})
            rows.to_csv(folder / name, index=False, header=header)
    return sorted(folder / name for name in names)


def assert_holds(samples, times=T, clouds=X):
    assert isinstance(samples, mf.Samples)
    np.testing.assert_allclose(samples.times, times)
    for found, true in zip(samples.positions, clouds, strict=True):
        np.testing.assert_allclose(found, true)


@pytest.mark.parametrize(
    ("names", "hints", "times"),
    [
        (NAMES, {}, T),
        ([f"t{t:g}".replace(".", "p") + ".csv" for t in T], {}, T),
        ([f"{t:.1e}.csv" for t in T], {}, T),
        ([f"f{k}.csv" for k in (0, 1, 4, 20)], {"interval": 0.5}, T),
        ([f"2020-{day}.csv" for day in ("1-9", "1-31", "2-1", "10-1")], {"times": T}, T),
        ([f"t{t:g}.npy" for t in T], {"samples": True}, T),
        (NAMES, {"times": T + 1}, T + 1),
    ],
)
def test_the_names_order_the_files_and_give_their_times(tmp_path, names, hints, times):
    assert_holds(mf.read(save(tmp_path, names), **hints), times)
    assert_holds(mf.read(tmp_path, **hints), times)


def test_a_time_column_outranks_the_names_unless_all_are_frame_one(tmp_path):
    assert_holds(mf.read(save(tmp_path, t=T[::-1])), T, X[::-1])
    assert_holds(mf.read(save(tmp_path, Slice=[1] * 4)))


def test_letter_case_and_remarks_may_differ_but_coordinates_may_not(tmp_path):
    files, rows = save(tmp_path), pd.DataFrame(X[0], columns=["X", "Y"])
    rows.assign(remark="blurred").to_csv(tmp_path / NAMES[0], index=False)
    assert_holds(mf.read(files))
    rows.assign(z=X[1, :, 0]).to_csv(tmp_path / NAMES[0], index=False)
    with pytest.raises(mf.InputError, match=r"t0\.csv: differs .* columns z"):
        mf.read(files)


def test_objects_keep_their_order():
    assert_holds(mf.read([pd.DataFrame(x, columns=["x", "y"]) for x in X], times=T))
    assert_holds(mf.read(list(X[..., 0]), samples=True, interval=2), [0, 2, 4, 6], X[..., :1])
    assert_holds(mf.read([x.T for x in X], samples=True, times=T, order="dn"))


def test_arrays_of_time_and_sample_stay_experiments():
    first, second = mf.read([X[..., 0], X[..., 1]], samples=True, times=T)
    assert_holds(first, clouds=X[..., :1])
    assert_holds(second, clouds=X[..., 1:])


@pytest.mark.parametrize("names", [["x"], ["x1", "x2", "x3", "x4", "x5", "x6"]])
def test_tables_give_one_dimension_or_many(tmp_path, names):
    x = np.random.default_rng(0).normal(size=(4, 20, len(names)))
    for name, cloud in zip(NAMES, x, strict=True):
        pd.DataFrame(cloud, columns=names).to_csv(tmp_path / name, index=False)
    assert_holds(mf.read(tmp_path, pixel=2), clouds=2 * x)


def test_wide_densities_stay_experiments(tmp_path):
    u = np.abs(X[:, :4, 0])
    rows = pd.DataFrame(u.T, columns=T).assign(x=T)
    for name in "1.csv", "2.csv":
        rows.to_csv(tmp_path / name, index=False)
    first, second = mf.read(tmp_path)
    np.testing.assert_allclose([first.u, second.u], [u, u])


def test_ids_that_follow_individuals_give_trajectories(tmp_path):
    x = X[0] + 0.01 * X
    paths = mf.read(save(tmp_path, clouds=x, id=[range(80)] * 4))
    np.testing.assert_allclose(paths.positions[0], x)
    np.testing.assert_allclose(paths.times, T)


def test_columns_without_a_header_are_coordinates_unless_one_may_count(tmp_path):
    assert_holds(mf.read(save(tmp_path, header=False), samples=True))
    files = save(tmp_path, header=False, row=[range(80)] * 4)
    with pytest.raises(mf.InputError, match="whole numbers"):
        mf.read(files, samples=True)
    assert_holds(mf.read(files, names={"x": "column1,column2"}))


@pytest.mark.parametrize(
    ("names", "columns", "hints", "message"),
    [
        (["0min.csv", "30min.csv", "1h.csv", "2h.csv"], {}, {"times": T}, "more than a number"),
        (["r1_t0.csv", "r1_t1.csv", "r2_t0.csv", "r2_t1.csv"], {}, {}, "several numbers"),
        (["t1.csv", "t01.csv", "t2.csv", "t3.csv"], {}, {}, "same number"),
        (["a.csv", "b.csv", "c.csv", "d.csv"], {}, {}, "--times"),
        (NAMES, {}, {"interval": 2}, "does not count frames"),
        (NAMES, {}, {"times": T[1:]}, "4 snapshots, but 3 times"),
        (NAMES, {"t": [0, 1, 0, 1]}, {}, "both have t"),
        (NAMES, {"z": [0, 0, ["oops"] + [0] * 79, 0]}, {}, r"t2\.csv: row 2 has 'oops'"),
        (["0.npy", "1.npy", "2.npy", "3.npy"], {}, {}, "--samples"),
    ],
)
def test_what_would_be_a_guess_is_refused(tmp_path, names, columns, hints, message):
    with pytest.raises(mf.InputError, match=message):
        mf.read(save(tmp_path, names, **columns), **hints)


@pytest.mark.mpi
def test_each_folder_is_an_experiment(shared_tmp):
    ragged = [x[k:] for k, x in enumerate(X)]

    def fill():
        save(shared_tmp / "a")
        save(shared_tmp / "b", clouds=ragged)
        for stray in "README.txt", "._run3_t0.csv", "figure1.png":
            (shared_tmp / "a" / stray).write_text("notes")

    on_root(world(None), fill)
    first, second = mf.read([shared_tmp / "a", shared_tmp / "b"])
    assert_holds(first)
    assert_holds(second, clouds=ragged)
    assert second.independent and not first.independent


def test_inspect_speaks_of_the_series_as_a_whole(tmp_path, capsys):
    save(tmp_path)
    assert main(["inspect", str(tmp_path)]) == 0
    assert "4 snapshots of 80" in capsys.readouterr().out
    main(["inspect", *map(str, save(tmp_path, [f"{name}.csv" for name in "abcd"]))])
    assert capsys.readouterr().out.count("states no times") == 1
