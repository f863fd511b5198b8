import numpy as np
import pytest
from cases import CASES

import meanfield_fem as mf

R = np.linspace(0, 6, 601)


@pytest.mark.parametrize("name", ["cubic", "opinion", "repulsion", "morse"])
def test_defaults_are_the_standard_examples(name):
    kernel = mf.kernels.NAMED[name]()
    np.testing.assert_allclose(kernel(R), CASES[name].kernel(R), atol=1e-13)
    assert kernel(2) == pytest.approx(CASES[name].kernel(np.array(2.0)))


def test_parameters_reshape_a_kernel():
    ring = mf.kernels.morse(3, 3**0.5, 6, 0.5**0.5)
    np.testing.assert_allclose(ring(R), CASES["ring2d"].kernel(R), atol=1e-13)


@pytest.mark.parametrize("parameters", [{"core": 0}, {"exponent": np.nan}, {"exponent": [1, 2]}])
def test_bad_parameters_are_named(parameters):
    with pytest.raises(mf.InputError, match=next(iter(parameters))):
        mf.kernels.repulsion(**parameters)


@pytest.mark.parametrize("name", sorted(mf.kernels.NAMED))
def test_a_kernel_is_the_slope_of_its_potential(name):
    kernel, r, h = mf.kernels.NAMED[name](), R + 0.013, 1e-7
    slope = (kernel.potential(r + h) - kernel.potential(r - h)) / (2 * h)
    np.testing.assert_allclose(slope, kernel(r), rtol=1e-6, atol=1e-6)
