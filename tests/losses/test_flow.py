"""The cosine solver behind the likelihood of clouds."""

import clouds
import numpy as np
import pytest

import meanfield_fem as mf
from meanfield_fem import parallel
from meanfield_fem.inverse import Curve
from meanfield_fem.losses.samples.experiment import CloudExperiment
from meanfield_fem.losses.simulating.cosines import Cosines, Forces
from meanfield_fem.losses.simulating.flow import Flow
from meanfield_fem.losses.simulating.law import Law


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_a_linear_kernel_contracts_a_cloud_about_its_centre(dim):
    box = Cosines(np.full(dim, -4.0), (24,) * dim, 1 / 3)
    points = 0.5 * np.random.default_rng(0).normal(size=(2000, dim)) + 0.2
    forces = Forces(box, lambda r: r, np.array([0, 14.0]), 0.75)
    times = np.array([0, 0.05, 0.1, 0.5])
    found = Flow(box, forces, 0.0).through(box.of_points(points)[None], times)[:, 0]
    low, centre = box.squares < 9, points.mean(axis=0)
    for modes, t in zip(found, times, strict=True):
        exact = box.of_points(centre + np.exp(-t) * (points - centre))
        assert np.abs(modes - exact)[low].max() < 3e-3 * np.abs(exact).max()


def test_tangents_match_differences():
    t, basis = np.linspace(0, 1, 5), mf.BSplines(8.0, 8)
    samples = mf.Samples(clouds.gaussian_draws(2, 300, t, 0), t, True)
    experiment = CloudExperiment(samples, None, 8.0, parallel.SELF)
    count = experiment.observations.count

    def law(v):
        curve = Curve("kernel", basis, v[:8], np.zeros((8, 0)), None, "", 0)
        return Law(((1 + v[8], curve),), {"nu": v[9]})

    v = np.r_[basis.projection[0], 0, 0.1]
    here = experiment.simulate(law(v))
    last = list(experiment.tangents(law(v), here, basis, True))[-1]
    for j in (2, 8, 9, 10 + here.z.size // 2):
        step = 1e-5 * np.eye(last.shape[1])[j]
        there = experiment.simulate(law(v + step[:10]), step[10:])
        difference = count(there.values - here.values)[:, -1]
        assert np.linalg.norm(last @ step - difference) < 0.03 * np.linalg.norm(difference)
