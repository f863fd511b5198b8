"""Kernels, bases, data containers and normal equations, on NumPy and SciPy alone."""
