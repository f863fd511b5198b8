"""From normal equations to an estimate. This module knows no mesh and no particle."""

from .estimate import Curve, Estimate
from .parametric import Parametric
from .penalties import RKHS, Tikhonov
from .priors import GaussianProcess, Prior
from .rough import sharpen
from .solver import Regularizer, solve
from .sparse import Sparse

__all__ = [
    "RKHS",
    "Curve",
    "Estimate",
    "GaussianProcess",
    "Parametric",
    "Prior",
    "Regularizer",
    "Sparse",
    "Tikhonov",
    "sharpen",
    "solve",
]
