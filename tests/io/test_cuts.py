"""A table that stops inside a line is refused, wherever that can be told."""

import numpy as np
import pandas as pd
import pytest

import meanfield_fem as mf
from meanfield_fem.cli import main

T, K = np.indices((5, 6)).reshape(2, -1)
A, B = np.random.default_rng(0).uniform(1, 2, (2, 30))
TRACKS = pd.DataFrame({"t": T, "id": K, "x": A, "y": B})
TABLES = {
    "density": (pd.DataFrame({"t": T, "x": K, "u": A}), []),
    "masked density": (pd.DataFrame({"t": T, "x": K, "u": A}), ["--masked"]),
    "tracks by time": (TRACKS, []),
    "tracks by id": (TRACKS.sort_values(["id", "t"]), []),
    "samples": (TRACKS.drop(columns="id"), []),
}


@pytest.mark.parametrize("name", TABLES)
def test_every_cut_in_a_row_of_the_last_snapshot_names_the_file_and_row(tmp_path, capsys, name):
    table, options = TABLES[name]
    lines, path = table.to_csv(index=False).splitlines(keepends=True), tmp_path / "a.csv"
    for length in 1, 2, 4, 9, len(lines[28]) - 4, lines[28].rindex(",") + 1:
        path.write_text("".join(lines[:28]) + lines[28][:length])
        assert main(["inspect", str(path), *options]) == 2
        assert "a.csv: is cut short in row 29" in capsys.readouterr().err
    path.write_text("".join(lines).rstrip())
    assert main(["inspect", str(path), *options]) == 0


def test_tracks_that_end_at_different_times_need_no_last_line_end(tmp_path):
    (tmp_path / "a.csv").write_text(TRACKS[TRACKS.id < 6 - TRACKS.t].to_csv(index=False).rstrip())
    assert np.isfinite(mf.read(tmp_path / "a.csv").positions).sum() == 2 * 20
