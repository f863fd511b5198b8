"""Finitely many particles: sums over pairs, neighbour lists, and simulation."""
