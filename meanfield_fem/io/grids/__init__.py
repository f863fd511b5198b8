"""Densities on grids, from tables, arrays and images."""
