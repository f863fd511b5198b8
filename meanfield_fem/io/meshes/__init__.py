"""Densities on meshes, from other programs' series and from DOLFINx Functions."""
