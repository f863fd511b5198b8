"""Opinion dynamics: a kernel with two jumps, learned from how opinions regroup.

Opinions closer than 3 repel, those 3 to 4 apart attract, and the rest ignore each other. The
convolution in ∂ₜu = νΔu + ∇·[u (K∗u)] smooths the jumps away, so most of the error sits at them.

Run `python demos/opinion.py`, with or without mpirun. It draws out/opinion.png.
"""

from pathlib import Path

from cubic import recover
from scipy.stats import norm

import meanfield_fem as mf


def initial(x):
    return (norm.pdf(x[0], -2, 1) + norm.pdf(x[0], -4, 0.5) + norm.pdf(x[0], 2, 1)) / 3


def main(cells=600, snapshots=201, out=Path("out")):
    return recover("opinion", mf.kernels.opinion(), 0.1, initial, cells, snapshots, out)


if __name__ == "__main__":
    main()
