"""Repulsion and attraction: φ = r − r^−1.5, with a steep core, at a viscosity of only 0.01.

Two groups close in under ∂ₜu = νΔu + ∇·[u (K∗u)] until repulsion holds them apart. The core, of
radius 0.05, carries most of φ's norm, and is the hard part to learn: the samples lie
further apart than it is wide.

Run `python demos/repulsion.py`, with or without mpirun. It draws out/repulsion.png.
"""

from pathlib import Path

from cubic import recover
from scipy.stats import norm

import meanfield_fem as mf


def initial(x):
    return (norm.pdf(x[0], 2, 0.5) + norm.pdf(x[0], -3, 1)) / 2


def main(cells=1000, snapshots=201, out=Path("out")):
    return recover("repulsion", mf.kernels.repulsion(), 0.01, initial, cells, snapshots, out)


if __name__ == "__main__":
    main()
