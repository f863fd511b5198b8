"""Unlabelled clouds: a balance of pair energies, and a likelihood through the flow."""
