import itertools

import numpy as np
import pytest
from mpi4py import MPI

from meanfield_fem import BSplines, parallel
from meanfield_fem.core.errors import InputError
from meanfield_fem.particles import neighbours, pairs
from meanfield_fem.particles.neighbours import pair_list
from meanfield_fem.particles.pairs import PairSums
from meanfield_fem.particles.spacing import distances

SLANTED = np.array([[3.0, 0, 0], [1.2, 2.5, 0], [-0.8, 0.9, 3.5]])


def direct_pairs(x, box, reach):
    """Every ordered pair and image within reach, by trying them all."""
    offsets, shifts = x[None] - x[:, None], np.zeros((1, x.shape[1]))
    if box is not None:
        duals = np.linalg.pinv(box)
        offsets = offsets - np.rint(offsets @ duals) @ box
        depths = (reach * np.linalg.norm(duals, axis=0) + 0.5).astype(int)
        shifts = np.array(list(itertools.product(*[range(-m, m + 1) for m in depths]))) @ box
    offsets = offsets[:, :, None] + shifts
    i, j, image = np.nonzero(np.linalg.norm(offsets, axis=-1) <= reach)
    keep = (i != j) | shifts[image].any(axis=1)
    return i[keep], j[keep], offsets[i, j, image][keep]


def direct_sums(splines, x, box=None, kinds=None, strengths=None, v=None):
    frames, count, dim = x.shape
    kinds = np.zeros(count, int) if kinds is None else kinds
    strengths = np.ones(count) if strengths is None else strengths
    sums = np.zeros((frames, count, dim, 1 + (v is not None), kinds.max() + 1, splines.size))
    for t in range(frames):
        i, j, offsets = direct_pairs(x[t], box[t] if np.ndim(box) == 3 else box, splines.reach)
        r = np.linalg.norm(offsets, axis=1)
        terms = [strengths[j, None] * offsets / np.maximum(r, 1e-300)[:, None]]
        if v is not None:
            lag = v[t, j] - v[t, i]
            terms.append(np.where(np.isnan(lag).any(axis=1, keepdims=True), 0, lag))
        for term, w in enumerate(terms):
            values = w[:, :, None] * splines(r)[:, None]
            np.add.at(sums[t, :, :, term].swapaxes(1, 2), (i, kinds[j]), values)
    return sums.reshape(frames, count, dim, -1)


def cloud(frames, count, dim, side=3.0):
    return np.random.default_rng(count).uniform(-side, side, (frames, count, dim))


def plain(splines, count):
    return PairSums(splines, np.zeros(count, int), None)


@pytest.mark.parametrize(
    ("dim", "count", "box", "reach"),
    [
        (1, 200, None, 0.2),
        (1, 5, [[1.0]], 3.3),
        (2, 1, np.eye(2), 2.2),
        (2, 150, None, 20.0),
        (2, 400, None, 0.3),
        (2, 500, None, 1.1),
        (2, 300, np.diag([4.0, 0]), 0.5),
        (2, 300, [[0, 0], [1.0, 2.0]], 0.7),
        (2, 300, [[0, 3.0], [4.0, 0]], 0.7),
        (2, 30, np.diag([4.0, 5.0]), 1.9),
        (2, 200, np.diag([4.0, 1.0]), 1.7),
        (3, 400, SLANTED, 0.45),
        (3, 150, SLANTED, 1.5),
        (3, 8, SLANTED, 5.0),
        (3, 200, SLANTED * [[1], [1], [0]], 0.9),
        (3, 60, np.array([SLANTED, 0.6 * SLANTED]), 1.0),
        (2, 20, np.array([3 * np.eye(2), 4 * np.eye(2)]), 1.0),
        (5, 300, None, 1.5),
        (5, 20, 2 * np.eye(5), 1.4),
        (50, 30, None, 18.0),
        (50, 30, np.diag([40.0] * 48 + [5.0] * 2), 18.0),
    ],
)
def test_sums_match_a_direct_sum_in_any_box(dim, count, box, reach):
    x, splines = cloud(2, count, dim), BSplines(reach, 7)
    box = None if box is None else np.array(box)
    expected, whole, parts = direct_sums(splines, x, box), *(plain(splines, count) for _ in "ab")
    np.testing.assert_allclose(whole(x, box), expected, atol=1e-11)
    blocks = [parts(x, box, rows=slice(k, k + 70)) for k in range(0, count, 70)]
    np.testing.assert_allclose(np.concatenate(blocks, axis=1), expected, atol=1e-11)
    assert whole.counts.any()
    np.testing.assert_array_equal(parts.counts, whole.counts)


@pytest.mark.parametrize(
    "splines",
    [
        *(BSplines(2.0, 12, degree) for degree in (0, 1, 2, 4, 7)),
        BSplines(2.0, 4),
        BSplines.logarithmic(2e-5, 2.0, 40),
        BSplines.on([0, 0.5, 0.5, 0.5, 0.5, 0.5001, 0.5002, 1, 1, 2]),
    ],
    ids=repr,
)
def test_sums_match_on_any_knots_and_degree(splines):
    x = cloud(1, 80, 2) * np.geomspace(1e-7, 1, 80)[:, None]
    x[0, :4] = [[8, 0], [8.5, 0], [10, 0], [8, 0.50015]]  # on a jump, and at the reach
    np.testing.assert_allclose(plain(splines, 80)(x, None), direct_sums(splines, x), atol=1e-11)


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_kinds_strengths_alignment_and_gaps_on_any_number_of_threads(threads, monkeypatch):
    monkeypatch.setattr(pairs, "thread_count", lambda: threads)
    monkeypatch.setattr(pairs, "WORTH_A_THREAD", 1)
    rng, x, splines = np.random.default_rng(1), cloud(3, 60, 3), BSplines(2.0, 6)
    kinds, strengths, v = rng.integers(3, size=60), rng.random(60), rng.normal(size=x.shape)
    x[0, 3, 1] = x[1] = v[0, 7, 2] = np.nan
    x[2, 5] = x[2, 6]
    expected = direct_sums(splines, x, SLANTED, kinds, strengths, v)
    found = PairSums(splines, kinds, strengths, alignment=True)(x, SLANTED, v)
    np.testing.assert_allclose(found, expected, atol=1e-11)


def test_rows_follow_positions_that_change_in_place():
    x, splines = cloud(1, 40, 2), BSplines(2.0, 6)
    (sums := plain(splines, 40))(x, None, rows=slice(5))
    x *= 0.5
    np.testing.assert_allclose(sums(x, None, rows=slice(5)), direct_sums(splines, x)[:, :5])


def test_pair_list_has_each_pair_once_despite_a_stray_and_a_small_batch(monkeypatch):
    monkeypatch.setattr(neighbours, "BATCH", 2)
    x = cloud(1, 500, 2)[0]
    x[:2] = [[1e9, -1e9], [1e9 + 0.1, -1e9]]
    i, j, offsets = pair_list(x, None, 0.4)
    a, b, _ = direct_pairs(x, None, 0.4)
    assert sorted(np.r_[500 * i + j, 500 * j + i]) == sorted(500 * a + b)
    np.testing.assert_array_equal(offsets, x[j] - x[i])


def test_a_reach_over_too_many_images_is_refused():
    with pytest.raises(InputError, match="Shorten the reach"):
        pair_list(cloud(1, 3, 3)[0], np.eye(3), 100.0)


@pytest.mark.mpi
def test_exploration_is_the_law_of_the_distances_of_all_ranks():
    x, kinds = cloud(20, 60, 2, 1.0), np.repeat([0, 1, 2], [30, 29, 1])
    x[:, 30:, 0] += 2.5
    sums = PairSums(BSplines(4.0, 20), kinds, None)
    for t in parallel.share(20, MPI.COMM_WORLD):
        sums(x[t : t + 1], None)
    sums.reduce(MPI.COMM_WORLD)
    r = np.linalg.norm(x[:, :30, None] - x[:, None, 30:59], axis=-1)
    r, law, p = r[r <= 4], sums.exploration(0, 1), np.linspace(0, 1, 11)
    assert sums.counts[0, 1].sum() == sums.counts[1, 0].sum() == r.size
    assert law.support == pytest.approx((r.min(), r.max()))
    np.testing.assert_allclose(law.quantile(p), np.quantile(r, p), atol=5e-3)
    assert sums.exploration(2, 2) is None


@pytest.mark.parametrize("gap", [0.0, 0.3, 0.5, 1.0])
def test_one_distance_gives_a_narrow_exploration(gap):
    (sums := plain(BSplines(1.0, 7), 2))(np.array([[[0, 0], [gap, 0]]]), None)
    law = sums.exploration(0, 0)
    assert law.support == pytest.approx((gap, gap), abs=1e-6)
    assert law.rule()[1].sum() == pytest.approx(1)


@pytest.mark.parametrize(("dim", "box"), [(2, None), (3, SLANTED), (6, None)])
@pytest.mark.parametrize("most", [5000, 200_000])
def test_distances_sample_the_pairs_and_the_nearest_neighbours(dim, box, most):
    x = cloud(2, 150, dim)
    x[0, :20] = np.nan
    table = np.full((2, 150, 150), np.inf)
    for t in range(2):
        i, j, offsets = direct_pairs(x[t], box, 99 if box is None else 3)
        np.minimum.at(table[t], (i, j), np.where(i == j, np.inf, np.linalg.norm(offsets, axis=1)))
    r, nearest = distances(x, box, most)
    p = [0.1, 0.5, 0.9]
    np.testing.assert_allclose(np.quantile(r, p), np.quantile(table[table < 99], p), rtol=0.05)
    assert nearest.size == min(280, most // 100)
    assert np.abs(nearest[:, None] - table.min(axis=2).ravel()).min(axis=1).max() < 1e-12


def test_a_lone_particle_has_no_distances():
    assert [sample.size for sample in distances(cloud(3, 1, 2), None)] == [0, 0]
