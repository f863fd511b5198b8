import numpy as np
import pytest

import meanfield_fem as mf
from meanfield_fem.convolution.reading import read, repeats

TIMES = np.linspace(0, 1, 21)
AXES = {
    "repeat": np.linspace(0, 2 * np.pi, 65),
    "nodes": np.arange(64) * np.pi / 32,
    "centres": (np.arange(64) + 0.5) * np.pi / 32,
}


@pytest.mark.parametrize("layout", AXES)
@pytest.mark.parametrize(
    ("phase", "rows", "noise"), [(0, 0, 0), (1, 0, 0), (1, 0, 0.01), (0, 0, 1e-3), (0, 32, 0.003)]
)
def test_a_repeated_end_is_told_from_a_neighbour_in_noisy_or_symmetric_data(
    layout, phase, rows, noise
):
    x = AXES[layout]
    u = np.exp(np.outer(1 - TIMES / 2, np.cos(x - phase)))
    u, axes = (np.stack([u] * rows, 1), [np.arange(rows), x]) if rows else (u, [x])
    axes[-1] = x * 1.2345  # which says nothing of the period
    for seed in range(5):
        noisy = u + noise * np.random.default_rng(seed).normal(size=u.shape)
        density = mf.GridDensity(noisy, axes, TIMES, periodic=True)
        assert repeats(density, len(axes) - 1) == (layout == "repeat")


@pytest.mark.parametrize("layout", AXES)
def test_a_round_period_decides_where_noise_hides_the_seam(layout):
    u = np.random.default_rng(0).random((21, AXES[layout].size))
    density = mf.GridDensity(u, [AXES[layout]], TIMES, periodic=True)
    assert repeats(density, 0) == (layout == "repeat")


@pytest.mark.parametrize("facts", [{}, {"ndim": 3}])
def test_rows_are_read_from_a_source_that_can_only_be_sliced_by_time(facts):
    u = np.random.default_rng(0).random((21, 9, 5))

    class Frames:
        shape = u.shape

        def __getitem__(self, times):
            return u[times.start : times.stop]

    vars(frames := Frames()).update(facts)
    density = mf.GridDensity(frames, [np.arange(9), np.arange(5)], TIMES)
    assert (read(density, 2, 13, slice(3, 7)) == u[2:13, 3:7]).all()
