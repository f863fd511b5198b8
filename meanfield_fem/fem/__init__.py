"""Everything that needs DOLFINx or PETSc: meshes, densities on them, the forward solver."""
