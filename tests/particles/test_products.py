import numpy as np
import pytest

from meanfield_fem.particles.products import products


@pytest.mark.parametrize(("rows", "columns"), [(0, 3), (1, 1), (128, 4), (333, 30), (50, 63)])
def test_products_match_the_joined_matrices(rows, columns):
    left, right = np.random.default_rng(0).normal(size=(2, rows, 2, columns + 1))
    F, y, G, z = left[..., :-1], left[..., -1], right[..., :-1], right[..., -1]
    for found, other in [(products(F, y, F, y), left), (products(F, y, G, z), right)]:
        np.testing.assert_allclose(found, np.einsum("nda,ndb->ab", left, other), atol=1e-11)
