"""Losses that compare snapshots with a simulation, and so go through the forward solver."""
