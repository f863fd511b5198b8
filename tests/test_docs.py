"""The Python blocks of the README and the manual run, in order, and say what is true.

A function named after a page returns what that page takes for granted.
"""

import re
from pathlib import Path

import dolfinx
import numpy as np
import pytest
import scipy.stats
import tifffile
from mpi4py import MPI

import meanfield_fem as mf

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
TIMES = np.linspace(0, 1, 41)


def linear(r):
    return r


def bump(x):
    return np.exp(-(x[0] ** 2))


def heaps(x, centre=1.5):
    """Return u[time, x] for two Gaussians, exact under φ = r with ν = 0.1."""
    t = TIMES[:, None]
    centre, width = centre * np.exp(-t), np.sqrt(0.1 + 0.3 * np.exp(-2 * t))
    return (scipy.stats.norm.pdf(x, centre, width) + scipy.stats.norm.pdf(x, -centre, width)) / 2


def line():
    x = np.linspace(-5, 5, 101)
    return mf.GridDensity(heaps(x), axes=[x], times=TIMES, nu=0.1)


def square():
    return dolfinx.mesh.create_rectangle(MPI.COMM_WORLD, [[-4, -4], [4, 4]], [8, 8])


def swarm(shape, nu, **options):
    start = np.random.default_rng(0).normal(size=shape)
    return mf.simulate(linear, start, TIMES, nu=nu, seed=0, **options)


def fitted():
    data = line()
    return {"data": data, "fit": mf.learn(data, method="probabilistic")}


def learning():
    x, y = np.linspace(-5, 5, 61), np.linspace(-4, 4, 49)
    return {"u": heaps(x)[:, :, None] * heaps(y, 0)[:, None], "x": x, "y": y, "t": TIMES}


def trajectories():
    return {"X": swarm((4, 20, 2), 0.01).positions, "t": TIMES}


def samples():
    return {"X": list(swarm((1, 200, 2), 0.02).positions[0]), "t": TIMES}


def operators():
    """With φ = 1 on the unit square, nonlocal diffusion gives the mean of u, less u."""
    x = np.linspace(0, 1, 17)
    waves = np.cos(np.pi * np.arange(1, 4)[:, None] * x)
    u = waves[:, :, None] * waves[::-1, None]
    return {"u": u, "f": -u, "x": x, "y": x, "r": x, "new_u": u[:1]}


def particles():
    x = np.linspace(-4, 4, 17)
    return {"x": x, "y": x, "mesh": square()}


def forward():
    return {"kernel": linear, "initial": bump, "times": [0, 0.01]}


def meshes():
    return {"density": line()}


def files():
    data = line()
    x = data.axes[0]
    rows = np.stack(np.broadcast_arrays(TIMES[:, None], x, data.u), axis=-1).reshape(-1, 3)
    np.savetxt("run.csv", rows, delimiter=",", header="t,x,u", comments="")
    np.savez("a.npz", u=data.u, x=x, t=TIMES)
    mf.write("b.h5", data)
    Path("frames").mkdir()
    for time, cloud in enumerate(np.random.default_rng(0).normal(size=(4, 20, 2))):
        np.savetxt(f"frames/t{time}.csv", cloud, delimiter=",", header="x,y", comments="")
    tifffile.imwrite("film.tif", data.u[:, :, None] * data.u[:, None])
    space = dolfinx.fem.functionspace(square(), ("Lagrange", 1))
    functions = [dolfinx.fem.Function(space) for _ in TIMES]
    for function in functions:
        function.interpolate(bump)
    return {"functions": functions, "t": TIMES}


def theory():
    states = {"u1": lambda x: np.exp(-4 * x[0] ** 2), "u2": lambda x: bump(x - 1) + bump(x + 1)}
    return fitted() | states | {"r": TIMES, "truth": linear, "phi": linear, "times": TIMES[:11]}


GIVEN = {"inverse": fitted, "losses": fitted, "results": fitted} | {
    given.__name__: given
    for given in (
        *(learning, trajectories, samples, operators, particles),
        *(forward, meshes, files, theory),
    )
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Return a function that runs a page in an empty folder, and returns the names it made."""
    monkeypatch.chdir(tmp_path)

    def run(page):
        text = page.read_text(encoding="utf-8")
        names = {"np": np, "mf": mf} | GIVEN.get(page.stem, dict)()
        for block in BLOCK.finditer(text):
            above = "\n" * text.count("\n", 0, block.start(1))  # tracebacks give the page's lines
            exec(compile(above + block[1], page, "exec"), names)
        return names

    return run


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if p.stem != "tutorial" and BLOCK.search(p.read_text(encoding="utf-8"))],
    ids=lambda page: page.stem,
)
def test_a_page_runs_and_its_fit_is_trusted(page, run):
    names = run(page)
    assert "fit" not in names or names["fit"].trusted


def test_the_tutorial_finds_what_it_says(run):
    names = run(ROOT / "docs/tutorial.md")
    fit = names["fit"]
    assert names["data"].u.shape == (21, 201)
    assert fit.trusted and fit.method == "likelihood"
    assert names["error"] < 0.03
    assert names["phi"][:3] == pytest.approx([1, 2, 3], rel=0.05)
    assert fit.identifiable(names["r"]).tolist() == [True, True, True, False]
    variance = 0.1 + 0.4 * np.exp(-4)
    assert names["peak"][-1, 0] == pytest.approx((2 * np.pi * variance) ** -0.5, rel=0.05)
    assert Path("result/report.html").exists()


def test_the_reference_has_every_public_name():
    text = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    listed = set(re.findall(r"(?:^::: \S+\.|`mf\.)(\w+)", text, re.MULTILINE))
    assert {*mf.__all__, *mf.inverse.__all__, *mf.studies.__all__} <= listed


def test_the_readme_links_to_every_page():
    linked = re.findall(r"\]\((docs/[^)#]+)", PAGES[0].read_text(encoding="utf-8"))
    assert {ROOT / link for link in linked} == set(PAGES[1:]) - {ROOT / "docs/index.md"}
