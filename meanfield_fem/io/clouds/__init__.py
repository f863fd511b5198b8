"""Samples, from tables, arrays and a file for each time."""
