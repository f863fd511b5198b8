# Every target first makes or updates the environment in .conda/: see docs/install.md.

BIN := .conda/bin
MPIRUN := $(BIN)/mpirun -n 2

export PATH := $(CURDIR)/$(BIN):$(PATH)
export OMP_NUM_THREADS := 1
export OPENBLAS_NUM_THREADS := 1
export PYTHONNOUSERSITE := 1

.PHONY: env demo docs lint test bench

env:
	@sh scripts/environment.sh

demo: env
	$(MPIRUN) $(BIN)/python demos/disk.py

docs: env
	$(BIN)/mkdocs build --strict

lint: docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/python -m pytest -n 2 --dist loadfile
	$(MPIRUN) $(BIN)/python -m pytest -m mpi -q -p no:cacheprovider

# One benchmark alone: make bench ONLY=everything
ONLY := [!_]*

bench: env
	@set -e; for script in benchmarks/$(ONLY).py; do \
		echo "== $$script"; NUMBA_NUM_THREADS=1 $(BIN)/python $$script; \
	done
