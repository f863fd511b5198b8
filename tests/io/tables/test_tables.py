import numpy as np
import pandas as pd
import pytest

import meanfield_fem as mf
from meanfield_fem.core.errors import Unsettled
from meanfield_fem.io.tables.parsing import numbers, read_table

T, X = np.arange(6) * 0.5, np.arange(-3, 5) * 0.25
U = np.random.default_rng(0).uniform(0.1, 1, (6, 8)).round(6)
LONG = pd.DataFrame({"t": T.repeat(8), "x": np.tile(X, 6), "u": U.ravel()})
WIDE = pd.DataFrame(U, pd.Index(T, name="t"), X)
CLEAN = LONG.to_csv(index=False, float_format="%.6f")
BODY = CLEAN.partition("\n")[2]


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "a.csv").write_bytes(text.encode())
        return tmp_path / "a.csv"

    return save


def assert_is_the_density(density):
    for found, true in zip([density.u, density.times, *density.axes], [U, T, X], strict=True):
        np.testing.assert_allclose(found, true, rtol=1e-14)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + LONG.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n"),
        LONG.to_csv(index=False, decimal=","),
        LONG.to_csv(index=False, sep="\t", decimal=","),
        LONG.to_csv(index=False, quoting=1),
        LONG.to_string(index=False),
        LONG.to_csv(),
        LONG.sample(frac=1, random_state=0)[["u", "t", "x"]].to_csv(index=False),
        " Time (h) , X/µm,DENSITY [1/mm]\n" + BODY,
        "Run 3, day 2, well 5\nDose,2\n\n" + CLEAN + "\nEnd of export\n",
        "t,x,u\ns,m,1/m\n" + BODY,
        "# made by hand\n# t x u\n" + BODY + "# done",
        CLEAN.replace("\n", ",,\n,,,\n\n"),
        CLEAN.replace("\n1.0", "\n# note, 1\n1.0"),
        WIDE.to_csv(),
        "A title\n" + WIDE.to_csv(sep=";", decimal=","),
        WIDE.T.rename_axis(index="x").to_csv(),
        WIDE.T.add_prefix("t=").to_csv(),
        WIDE.reset_index().iloc[::-1, ::-1].to_csv(index=False),
    ],
    ids=lambda text: ascii(text[:24]),
)
def test_a_table_as_people_save_it_gives_the_same_density(saved, text):
    assert_is_the_density(mf.read(saved(text)))


@pytest.mark.parametrize("table", [LONG, WIDE.reset_index()])
def test_workbooks_and_frames_give_the_same_density(tmp_path, table):
    table.to_excel(tmp_path / "a.xlsx", index=False, startrow=2, startcol=1)
    assert read_table(tmp_path / "a.xlsx").index[0] == 4
    assert_is_the_density(mf.read(tmp_path / "a.xlsx"))
    assert_is_the_density(mf.read(table))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN[:-3], "cut short in row 49"),
        (CLEAN[:-12], "cut short in row 49"),
        (CLEAN[: CLEAN.rindex("\n", 0, -1) + 1], "no row for t = 2.5, x = 1"),
        (CLEAN.replace(f"{U[0, 0]:.6f}", "oops"), "row 2 has 'oops' in the column u"),
        ("Title\n\n" + CLEAN.replace(f"{U[1, 0]:.6f}", "#DIV/0!"), "row 12 has '#DIV/0!'"),
        (CLEAN + BODY[:28], "row 50 repeats the t and x of row 2"),
        (CLEAN.replace(f"{U[4, 0]:.6f}", "0,5"), "row 34 has more cells"),
        (CLEAN.replace(".", ","), "both columns and decimals"),
        (CLEAN.replace("\n1.000000", "\n#VALUE!", 1), "row 18 has '#VALUE!' in the column t"),
        (WIDE.to_csv().replace("\n0.0", "\nearly"), "row 2 has 'early' in the column t"),
        ("", "no rows of numbers"),
    ],
    ids=lambda text: ascii(text[-24:]),
)
def test_a_bad_table_is_refused_with_its_file_and_row(saved, text, message):
    with pytest.raises(mf.InputError, match=rf"a\.csv: .*{message}") as caught:
        mf.read(saved(text))
    assert not isinstance(caught.value, Unsettled)


def test_unusual_columns_are_listed_and_can_be_named(saved):
    path = saved("when,where,cells\n" + BODY)
    with pytest.raises(Unsettled, match="--name u=") as caught:
        mf.read(path)
    assert "when, where, cells" in caught.value.found
    assert_is_the_density(mf.read(path, names={"t": "when", "x": "Where", "u": "cells"}))


def test_a_wide_table_without_a_corner_needs_the_order(saved):
    path = saved(WIDE.rename_axis(index=None).to_csv())
    with pytest.raises(Unsettled, match="--order tx"):
        mf.read(path)
    assert_is_the_density(mf.read(path, order="tx"))


def test_a_gap_is_masked_only_when_asked(saved):
    path = saved(CLEAN.replace(f"{U[1, 2]:.6f}", ""))
    with pytest.raises(Unsettled, match=r"row 12 has no value.*--masked"):
        mf.read(path)
    density = mf.read(path, masked=True)
    assert density.masked and np.argwhere(np.isnan(density.u)).tolist() == [[1, 2]]


def test_frames_pixels_and_counts_become_the_users_units():
    table = LONG.assign(t=LONG.t * 2, x=LONG.x * 4, u=LONG.u / 4).rename(columns={"t": "frame"})
    assert_is_the_density(mf.read(table, interval=0.5, pixel=0.25, counts=True))


def test_scratch_assays_are_read_as_replicates(data_dir):
    path = data_dir / "scratch_jin2016/CellDensity_12.csv"
    assert [d.u[0, 0] for d in mf.read(path).densities] == pytest.approx([49e-5, 462e-6, 587e-6])
    mean = mf.read(path, names={"u": "AvgDens"})
    assert mean.u.shape == (5, 38) and mean.times[-1] == 48


def test_a_commented_header_longer_rows_and_a_footer_are_read(data_dir):
    table = read_table(data_dir / "jpl_horizons/pluto.txt")
    assert (table.index[0], table.index[-1]) == (2, 12420)
    assert numbers(table, "vz")[-1] == pytest.approx(-1.554362154756550)
