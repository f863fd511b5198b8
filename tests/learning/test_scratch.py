"""Cells that close a scratch: measurements with no known law."""

import numpy as np
import pandas as pd

import meanfield_fem as mf


def test_a_scratch_assay_is_reproduced_but_does_not_determine_the_kernel(data_dir):
    table = pd.read_csv(data_dir / "scratch_jin2016" / "CellDensity_16.csv")
    wells = [table.pivot(index="Time", columns="Position", values=f"Dens{k}") for k in (1, 2, 3)]
    data = mf.Replicates([mf.GridDensity(w.to_numpy(), [w.columns], w.index) for w in wells])
    fit, mean = mf.learn(data, growth=True), data.mean()
    assert fit.nu > 2 * fit.standard_errors["nu"]  # positive, with 95% confidence
    assert 1.3e-3 < fit.growth.capacity < 2.2e-3  # Jin et al. measured 1.7e-3
    predicted = fit.predict(mean, mean.times)
    profiles = predicted.u @ predicted.evaluation(mean.axes[0][:, None]).T
    scatter = np.sqrt(np.var(wells, axis=0, ddof=1).mean())
    assert np.sqrt(np.mean((profiles - mean.u) ** 2)) < scatter
    assert not fit.trusted
    assert "the model reproduces the data" in fit.verdict
    assert "do not determine" in fit.verdict and "φ itself" in fit.verdict
