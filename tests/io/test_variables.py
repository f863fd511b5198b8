"""A step dt in place of the times, for every kind of data."""

import h5py
import numpy as np
import pytest
import scipy.io
import xarray

import meanfield_fem as mf
from meanfield_fem.core.errors import Unsettled

RANDOM = np.random.default_rng(0)
WALKS = RANDOM.normal(size=(30, 2)) + 0.01 * RANDOM.normal(size=(6, 30, 2)).cumsum(axis=0)
DENSITY = {"u": RANDOM.random((6, 20)), "x": np.linspace(0, 1, 20)}
each_kind = pytest.mark.parametrize(
    "arrays", [{"samples": WALKS}, {"positions": WALKS}, DENSITY], ids=lambda a: next(iter(a))
)


@each_kind
@pytest.mark.parametrize("suffix", [".npz", ".mat", ".h5"])
def test_dt_is_the_time_between_snapshots(arrays, suffix, tmp_path):
    path, facts = tmp_path / f"a{suffix}", {"dt": 0.25, "nu": 0.1, "T": 1.25}
    if suffix == ".npz":
        np.savez(path, **arrays, **facts)
    elif suffix == ".mat":
        scipy.io.savemat(path, arrays | {"params": facts})
    else:
        with h5py.File(path, "w") as file:
            file.update(arrays)
            file.attrs.update(facts)
    data = mf.read(path)
    assert data.times.tolist() == [0, 0.25, 0.5, 0.75, 1, 1.25] and data.nu == 0.1


def test_an_xarray_without_times_may_state_dt():
    u = xarray.DataArray(DENSITY["u"], {"x": DENSITY["x"]}, ("time", "x"), attrs={"dt": 2})
    assert mf.read(u).times[-1] == 10


@each_kind
def test_times_outrank_dt(arrays):
    times = np.arange(6.0) ** 2
    assert mf.read(arrays | {"dt": 0.001, "t": times}).times[-1] == 25
    assert mf.read(arrays | {"dt": 0.001}, times=times).times[-1] == 25


@each_kind
@pytest.mark.parametrize(
    "doubt",
    [
        {"T": 5.0},
        {"n_steps": 500},
        {"save_every": 100},
        {"dt_out": 1},
        {"dt": [1, 2]},
        {"step": 100 * np.arange(6)},
    ],
)
def test_a_dt_that_may_be_a_solvers_step_is_refused_until_the_interval_is_given(arrays, doubt):
    variables = arrays | {"dt": 0.01, "nu": 0.1} | doubt
    with pytest.raises(Unsettled, match=r"time between.*--interval"):
        mf.read(variables)
    data = mf.read(variables, interval=2)
    assert data.times[-1] == 10 and data.nu == 0.1
