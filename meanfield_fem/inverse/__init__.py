"""From normal equations to an estimate. This module knows no mesh and no particle."""

from .estimate import Curve, Estimate
from .penalties import RKHS, Tikhonov
from .priors import GaussianProcess, Prior
from .solver import Regularizer, solve

__all__ = [
    "RKHS",
    "Curve",
    "Estimate",
    "GaussianProcess",
    "Prior",
    "Regularizer",
    "Tikhonov",
    "solve",
]
