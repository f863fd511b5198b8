"""Every demo runs, at a small size, and recovers its kernel."""

import runpy
from pathlib import Path

import pytest
from mpi4py import MPI

import meanfield_fem as mf
from meanfield_fem.cli import main

pytestmark = pytest.mark.mpi

DEMOS = Path(__file__).parents[1] / "demos"

# The arguments of each demo's `main`, and the largest relative error of φ in L²(ρ). For the
# mean-field limit, it is the largest Wasserstein distance from the PDE.
SMALL = {
    "cubic": ({"cells": 300, "snapshots": 201}, 0.01),
    "opinion": ({"cells": 300, "snapshots": 101}, 0.25),
    "repulsion": ({"cells": 600, "snapshots": 101}, 0.45),
    "disk": ({"end": 1.0, "snapshots": 21}, 0.03),
    "mean_field_limit": ({"counts": (16, 256), "runs": 4}, 0.12),
    "particles_opinion": ({"runs": 50}, 0.1),
    "lennard_jones": ({"side": 6, "end": 1.0}, 0.05),
    "flocking": ({"runs": 4}, 0.05),
    "gravity": ({"years": 2.0}, 0.05),
    "samples": ({"count": 300}, 0.2),
    "operators": ({"noises": (0.01,), "meshes": (100,), "seeds": 1}, 0.1),
    "theory_identifiability": ({"cells": 100, "seeds": 1}, 1e-3),
    "losses": ({"noises": (0.01,), "counts": (11,), "seeds": 1}, 0.1),
}


WITH_THEIR_STUDIES = {"theory_mesh", "theory_trajectories"}  # run in tests/studies


@pytest.mark.parametrize("name", sorted({p.stem for p in DEMOS.glob("*.py")} - WITH_THEIR_STUDIES))
def test_a_demo_recovers_its_kernel_and_draws_it(name, shared_tmp, monkeypatch):
    monkeypatch.syspath_prepend(DEMOS)  # as running a script does
    size, bound = SMALL[name]
    error = runpy.run_path(str(DEMOS / f"{name}.py"))["main"](**size, out=shared_tmp)
    MPI.COMM_WORLD.barrier()
    assert (shared_tmp / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    assert error < bound


def test_the_example_case_finds_its_mesh_from_any_folder(shared_tmp, monkeypatch):
    monkeypatch.chdir(shared_tmp)
    assert main(["forward", str(DEMOS / "case.toml")]) == 0
    mass = mf.read("out/density.h5").mass()
    assert 0.99 < mass[0] < 1  # the wall cuts off the Gaussians' tails
    assert mass[-1] == pytest.approx(mass[0], rel=1e-10)
