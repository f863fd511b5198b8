"""Channels, runs, sheets and boxes."""

import numpy as np
import pandas as pd
import pytest
import tifffile

import meanfield_fem as mf
from meanfield_fem.core.errors import Unsettled

FILM = np.random.default_rng(0).uniform(1, 2, (5, 2, 6, 8)).astype("f4")  # time, channel, y, x
T, X = np.indices((5, 8)).reshape(2, -1)
U = FILM[:, 0, 0].astype(float)


def long(u=U, **columns):
    return pd.DataFrame({"t": T, "x": X / 2, "u": u.ravel(), **columns})


@pytest.mark.parametrize("kind", ["ome", "imagej"])
def test_a_channel_of_a_calibrated_stack_is_chosen(tmp_path, kind):
    path = tmp_path / "a.tif"
    scale = {"TimeIncrement": 3, "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.25}
    notes = {"axes": "TCYX"} | (scale if kind == "ome" else {"finterval": 3})
    tifffile.imwrite(path, FILM, resolution=(2, 4), metadata=notes, **{kind: True})
    with pytest.raises(Unsettled, match="several channels"):
        mf.read(path)
    density = mf.read(path, names={"u": "2"})
    np.testing.assert_array_equal(density.u, FILM[:, 1].transpose(0, 2, 1))
    assert [np.diff(a)[0] for a in (density.times, *density.axes)] == [3, 0.5, 0.25]


@pytest.mark.parametrize(("kind", "axes"), [("ome", "CYX"), ("imagej", "CYX")])
def test_the_channels_of_one_image_are_not_taken_for_times(tmp_path, kind, axes):
    tifffile.imwrite(tmp_path / "a.tif", FILM[0], metadata={"axes": axes}, **{kind: True})
    with pytest.raises(Unsettled, match="several channels"):
        mf.read(tmp_path / "a.tif")


def test_a_file_for_each_time_may_have_channels(tmp_path):
    for k, image in enumerate(FILM):
        tifffile.imwrite(tmp_path / f"{k}.tif", image, imagej=True, metadata={"axes": "CYX"})
    density = mf.read(list(tmp_path.glob("*.tif")), names={"u": "2"})
    np.testing.assert_array_equal(density.u, FILM[:, 1].transpose(0, 2, 1))


def test_runs_are_experiments_and_replicates_stay_together():
    parts = [long(r * k * U, run=r, replicate=k) for r in (1, 3) for k in (1, 2)]
    runs = mf.read(pd.concat(parts).sample(frac=1, random_state=0))
    np.testing.assert_array_equal(
        [[density.u for density in run.densities] for run in runs], [[U, 2 * U], [3 * U, 6 * U]]
    )


def test_one_of_several_sheets_must_be_chosen(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        long().to_excel(book, sheet_name="Day 1", index=False)
        long(2 * U).to_excel(book, sheet_name="Day 2", index=False)
    with pytest.raises(Unsettled, match="--sheet"):
        mf.read(tmp_path / "a.xlsx")
    np.testing.assert_allclose(mf.read(tmp_path / "a.xlsx", sheet="day 2").u, 2 * U)


def test_a_box_makes_a_density_periodic_and_must_fit_its_grid():
    for density in mf.read(long(), box=4), mf.read(U, box=4, interval=1):
        assert all(density.periodic)
        np.testing.assert_allclose(density.axes[0], np.arange(8) / 2)
    with pytest.raises(mf.InputError, match="the box has the side 5"):
        mf.read(long(), box=5)


def test_a_general_triclinic_dump_gives_its_edges_and_unscaled_positions(tmp_path):
    edges, origin = np.array([[4, 1, 0.5], [-1, 5, 0.25], [0.5, 1, 6]]), np.array([1, -2, 3])
    scaled = np.random.default_rng(0).random((2, 3, 3))
    with (tmp_path / "a.dump").open("w") as file:
        for step, atoms in enumerate(scaled):
            file.write(f"ITEM: TIMESTEP\n{step}\nITEM: NUMBER OF ATOMS\n3\n")
            file.write("ITEM: BOX BOUNDS abc origin pp pp pp\n")
            np.savetxt(file, np.column_stack([edges, origin]))
            file.write("ITEM: ATOMS id xs ys zs\n")
            np.savetxt(file, np.column_stack([[1, 2, 3], atoms]), "%d %.17g %.17g %.17g")
    paths = mf.read(tmp_path / "a.dump")
    np.testing.assert_allclose(paths.box, edges)
    np.testing.assert_allclose(paths.positions[0], scaled @ edges + origin)
