"""Trajectories in the HDF5 container."""

import numpy as np
import pytest

import meanfield_fem as mf

pytestmark = pytest.mark.mpi


@pytest.mark.parametrize("species", [None, [7, 3, 7], ["Ne", "Xé", "Ne"]])
def test_trajectories_come_back_unchanged_and_stay_on_disk(species, shared_tmp):
    x, v = np.random.default_rng(0).normal(size=(2, 2, 4, 3, 2))
    x[1, 2, 0] = np.nan
    paths = mf.Trajectories(
        x, [0, 1, 2, 5], velocities=v, masses=[1, 2, 3], species=species, box=[2, np.inf], nu=0.1
    )
    mf.write(shared_tmp / "paths.h5", paths)
    again = mf.read(shared_tmp / "paths.h5")
    assert not isinstance(again.positions, np.ndarray)
    np.testing.assert_array_equal(again.frames("velocities", slice(1, 2), slice(2, 4)), v[1:, 2:])
    for name, value in vars(paths).items():
        np.testing.assert_array_equal(getattr(again, name), value)
