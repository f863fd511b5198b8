import json

import numpy as np
import pandas as pd

import meanfield_fem as mf
from meanfield_fem.cli import main


def test_a_table_of_shuffled_points_gives_its_kernel_and_a_whole_report(tmp_path, capsys):
    rng, times, kernel = np.random.default_rng(0), np.linspace(0, 1, 21), mf.kernels.morse()
    paths = mf.simulate(kernel, 0.7 * rng.normal(size=(300, 5)), times, 0.01, step=0.01)
    table = pd.DataFrame(paths.positions.reshape(-1, 5)).add_prefix("x").assign(t=times.repeat(300))
    table.sample(frac=1, random_state=0).to_csv(tmp_path / "a.csv", index=False)
    out = ["--out", str(tmp_path / "out"), "--quiet"]

    assert main(["learn", str(tmp_path / "a.csv"), *out]) == 2  # no ν in five dimensions
    assert not (tmp_path / "out/kernel.csv").exists()

    (tmp_path / "a.toml").write_text('data = "a.csv"\nread.samples = true\nlearn.nu = 0.01')
    assert main(["learn", str(tmp_path / "a.toml"), *out]) == 0
    assert "the same particles" in capsys.readouterr().out
    fit = mf.load(tmp_path / "out/fit.h5")
    assert fit.exploration.error(fit.kernel, kernel) < 0.2
    assert json.loads((tmp_path / "out/summary.json").read_text())["left_out"] == []
    assert "Distances between pairs" in (tmp_path / "out/report.html").read_text()
