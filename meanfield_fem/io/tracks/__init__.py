"""Trajectories, from tables, arrays and files of atoms."""
