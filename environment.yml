name: meanfield-fem
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - fenics-dolfinx=0.11
  - mpich
  - petsc=*=real*
  - petsc4py
  - mpi4py
  - libblas=*=*openblas  # the solver may otherwise pick BLIS with reference LAPACK: 3–6× slower
  - numpy
  - scipy
  - numba
  - h5py
  - meshio
  - matplotlib-base
  - pandas
  - openpyxl
  - xarray
  - h5netcdf
  - tifffile
  - ase
  - pot
  - pydantic
  - rich
  - threadpoolctl
  - jinja2
  - pip
  - hatchling
  - editables
  # development
  - pytest
  - pytest-timeout
  - hypothesis
  - python-gmsh  # makes the tests' meshes
  - vtk-base
  - ruff
  - mypy
