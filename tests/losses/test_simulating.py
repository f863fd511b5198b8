"""The tangents of a simulation, against central differences of the forward solver."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from cases import Case
from volumes import centres, noisy

import meanfield_fem as mf
from meanfield_fem.losses.simulating.experiment import Experiment
from meanfield_fem.losses.simulating.law import Law
from meanfield_fem.losses.simulating.observations import Observations


class Spline(SimpleNamespace):
    def __call__(self, r):
        return self.basis(r) @ self.coefficients


@pytest.mark.mpi
@pytest.mark.parametrize(("dim", "periodic"), [(1, False), (1, True), (2, False)])
def test_every_tangent_converges_to_its_finite_difference(dim, periodic):
    axes, times = [centres(3, 60 if dim == 1 else 16)] * dim, np.array([0, 0.13, 0.5])
    bumps = Case(None, 0, [([-0.8] * dim, 0.7), ([0.9] * dim, 0.8)])
    u = 0.02 + bumps.initial(np.meshgrid(*axes, indexing="ij"))
    data = mf.GridDensity(noisy(np.array([u] * 3)), axes, times, periodic=periodic)
    experiment = Experiment(Observations(data, None), None)
    experiment.rtol = 1e-6
    if dim > 1:  # the tangents then share the simulation's elements, and only their steps differ
        experiment.discretisation = replace(experiment.discretisation, degree=2)
    basis, random = mf.BSplines(3.0, 6), np.random.default_rng(0)
    curve = Spline(basis=basis, coefficients=np.array([0, 0.8, 1.5, 1, 0.3, 0]))
    scalars = {"nu": 0.4, "well": 0.3, "rate": 0.7, "crowding": 1.5}
    law = Law(((1.0, curve),), scalars, {"well": lambda x: -np.cos(np.pi * x[0] / 3)})
    rough = experiment.simulate(law)
    dc, dz = np.r_[0, random.normal(size=4), 0], random.normal(size=rough.z.size)
    points, layout = experiment.observations.points, experiment.observations.layout
    dz /= layout.max(np.abs(experiment.initial.derivatives(points, rough.z).T @ dz))

    def moved(name, step):
        curves = {
            "kernel": ((1.0, curve), (step, Spline(basis=basis, coefficients=dc))),
            "scale": ((1 + step, curve),),
        }
        changed = {key: value + step * (key == name) for key, value in scalars.items()}
        other = replace(law, curves=curves.get(name, law.curves), scalars=changed)
        return experiment.simulate(other, rough.z + 0.1 * step * (name == "initial") * dz).values

    names = ["kernel", "scale", *scalars, "initial"]
    differences = np.stack([(moved(n, 0.005) - moved(n, -0.005)) / 0.01 for n in names], -1)

    def errors(refinement):
        simulation = experiment.simulate(law, like=rough, refinement=refinement)
        J = np.zeros((*simulation.values.shape, 11 + dz.size))
        for k, pieces in enumerate(experiment.tangents(law, simulation, basis, True)):
            pieces.into(J[k].T)
        along = np.dstack([J[..., :6] @ dc, J[..., 6:11], 0.1 * J[..., 11:] @ dz])
        return np.sqrt(
            layout.sum((along - differences) ** 2, (0, 1)) / layout.sum(differences**2, (0, 1))
        )

    coarse, usual, fine = errors(0.3), errors(1), errors(3)
    assert usual[:-1].max() < 3e-3
    assert (fine[:-1] < np.minimum(coarse[:-1] / 30, 1e-4)).all()
    # The solver projects its initial state, where the tangents interpolate theirs.
    assert max(usual[-1], fine[-1]) < (1e-3 if dim == 1 else 0.03)
