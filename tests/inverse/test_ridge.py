import numpy as np
import pytest

from meanfield_fem.inverse.ridge import Ridge


@pytest.mark.parametrize(("m", "n"), [(7, 4), (3, 5), (4, 0)])
def test_a_stack_has_the_evidence_and_the_posteriors_of_its_gaussian_models(m, n):
    rng, noise = np.random.default_rng(0), 0.3
    G, y, factor = rng.normal(size=(2, m, n)), rng.normal(size=m), rng.normal(size=(2, 6, n))
    strengths, weights = rng.uniform(0.1, 2, (2, 2, 3))
    form, ridge = np.diag(np.arange(6.0)), Ridge(G, y, factor)
    misfit, volume = ridge.terms(strengths)
    means, covariance = ridge.posterior(strengths, weights, noise)
    for k, j in np.ndindex(strengths.shape):
        marginal = np.eye(m) + G[k] @ G[k].T / strengths[k, j]
        assert misfit[k, j] == pytest.approx(y @ np.linalg.solve(marginal, y))
        assert volume[k, j] == pytest.approx(np.linalg.slogdet(marginal)[1])
        gain = factor[k] @ np.linalg.inv(G[k].T @ G[k] + strengths[k, j] * np.eye(n))
        mean, spread = gain @ G[k].T @ y, noise * gain @ factor[k].T
        square = ridge.mean_square(form, strengths[:, j], noise)[k]
        assert square == pytest.approx(mean @ form @ mean + np.trace(form @ spread))
        covariance -= weights[k, j] * (spread + np.outer(mean - means[k], mean - means[k]))
    assert covariance == pytest.approx(0, abs=1e-10)
