"""Fit the swarm with StochasticForceInference, in an interpreter that has it.

python benchmarks/_sfi.py PATHS.npz FITS.npz
"""

import sys
import time

import numpy as np
import SFI
from SFI.bases import pairs

FAMILIES = {
    "4 exponentials": pairs.exp_poly_kernels([1], [0.25, 0.5, 1, 2]),
    "6 exponentials": pairs.exp_poly_kernels([1, 2], [0.3, 0.7, 1.5]),
    "4 Gaussians": pairs.gaussian_kernels([0.25, 0.5, 1, 2]),
    "6 Gaussians": pairs.gaussian_kernels([0.2, 0.35, 0.6, 1, 1.7, 3]),
}


def fit(x, step, basis):
    """Return the coefficients of φ."""
    inference = SFI.OverdampedLangevinInference(SFI.TrajectoryCollection.from_arrays(X=x, dt=step))
    inference.compute_diffusion_constant(method="MSD")
    inference.infer_force_linear(basis, preset="KM")  # plain Itô sums; "clean" was no better
    return x.shape[1] * np.asarray(inference.force_coefficients)


if __name__ == "__main__":
    data = np.load(sys.argv[1])
    x, step, r = data["x"], float(data["step"]), data["r"]
    names, kernels, seconds = [], [], []
    for name, family in FAMILIES.items():
        basis = pairs.radial_pair_basis(family, dim=2).dispatch_pairs(return_as="basis")
        times = []
        for _ in range(2):  # the first run compiles
            start = time.perf_counter()
            coefficients = fit(x, step, basis)
            times.append(time.perf_counter() - start)
        names.append(name)
        kernels.append(coefficients @ np.array([f(r) for f, _ in family]))
        seconds.append(min(times))
    np.savez(sys.argv[2], names=names, kernels=kernels, seconds=seconds)
