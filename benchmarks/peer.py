"""How soon the forward solver, and py-pde with an FFT convolution, reach 1e-3 on `ring2d`.

Each is refined until its relative L² error at T = 1 meets the target, and that run is timed, in CPU
time on one core. The solver's time includes its mesh and set-up, and the peer's only its steps.
PDE_PYTHON names an interpreter that has py-pde, if this one does not.

    python benchmarks/peer.py
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from _timing import best, cases, data_file
from dolfinx.mesh import CellType, create_rectangle
from mpi4py import MPI
from threadpoolctl import threadpool_limits

import meanfield_fem as mf

TARGET = 1e-3
CASE = cases.CASES["ring2d"]


def peer(path):
    """Return the peer's shortest time, or None without it."""
    python = os.environ.get("PDE_PYTHON", sys.executable)
    if subprocess.run([python, "-c", "import pde"], capture_output=True).returncode:
        print(f"Skipped the peer: {python} lacks py-pde. Set PDE_PYTHON.")
        return None
    command = [python, Path(__file__).with_name("_pypde.py"), path, str(TARGET)]
    threads = {"NUMBA_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    lines = subprocess.check_output(command, env=os.environ | threads).splitlines()
    runs = [json.loads(line) for line in lines]
    for name, error, seconds in runs:
        print(f"{name}: error {error:.1e} in {seconds:.2f} s")
    return min(seconds for _, error, seconds in runs if error <= TARGET)


def finite_element(cells, degree):
    corners = [[-6, -6], [6, 6]]
    mesh = create_rectangle(MPI.COMM_SELF, corners, [cells] * 2, CellType.quadrilateral)
    solver = mf.ForwardSolver(mesh, CASE.kernel, CASE.nu, degree, rtol=TARGET)
    return solver.solve(CASE.initial, [0, 1])


def main():
    path = data_file("reference/ring2d.npz")
    reference = np.load(path)
    truth = reference["u"][-1].ravel()
    points = np.stack(np.meshgrid(reference["x"], reference["y"], indexing="ij"), -1).reshape(-1, 2)
    slow = peer(path)
    for degree in (2, 3, 4, 6):
        for cells in np.unique(np.geomspace(48, 400, 23) // degree).astype(int):
            u = finite_element(cells, degree).evaluate(points)[-1]
            if (error := np.linalg.norm(u - truth) / np.linalg.norm(truth)) <= TARGET:
                break
        else:
            raise SystemExit(f"degree {degree} does not reach {TARGET:g}")
        _, seconds = best(lambda cells=cells, degree=degree: finite_element(cells, degree))
        ratio = f", {slow / seconds:.1f}× sooner (goal: 10×)" if slow else ""
        print(f"degree {degree}, {cells}² cells: error {error:.1e} in {seconds:.3f} s{ratio}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
