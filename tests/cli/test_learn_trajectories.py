import numpy as np
import pandas as pd
import pytest

import meanfield_fem as mf
from meanfield_fem.cli import main

R, T = np.linspace(0.5, 2.5, 20), np.linspace(0, 1, 41)
START, SPEEDS = np.random.default_rng(0).uniform(-1.5, 1.5, (2, 6, 8, 2))
MASSES = np.linspace(1, 3, 8)
PLANETS = {"mercury": 3.301e23, "venus": 4.867e24, "earth": 5.972e24, "moon": 7.346e22}
PLANETS |= {"mars": 6.417e23, "jupiter": 1.8985e27, "saturn": 5.684e26, "uranus": 8.66e25}
PLANETS |= {"neptune": 1.0295e26, "pluto": 1.53e22}
SECOND = {"order": 2, "velocities": SPEEDS}


def phi(r):
    return r * np.exp(-(r**2) / 4)


def save(path, paths):
    run, frame, who = np.indices(paths.positions.shape[:3]).reshape(3, -1)
    x, y = paths.positions.reshape(-1, 2).T
    rows = pd.DataFrame({"run": run, "id": who, "t": paths.times[frame], "x": x, "y": y})
    (rows if paths.masses is None else rows.assign(mass=paths.masses[who])).to_csv(
        path, index=False
    )
    return path


@pytest.fixture
def learn(tmp_path):
    def learn(*words):
        assert main(["learn", *map(str, words), "--quiet", "--out", str(tmp_path / "out")]) == 0
        return mf.load(tmp_path / "out/fit.h5")

    return learn


@pytest.mark.parametrize(
    ("flags", "model"),
    [
        ("--normalization sum --reach 6", {"normalization": "sum"}),
        ("--drift", {"drift": lambda x: [0.3, 0] - x * [0.5, 0.1]}),
        ("--second-order --coupling inertial", SECOND | {"coupling": "inertial", "masses": MASSES}),
        ("--second-order --alignment", SECOND | {"alignment": lambda r: 1 / (1 + r**2)}),
    ],
)
def test_flags_choose_the_equation_of_motion(learn, tmp_path, flags, model):
    fit = learn(save(tmp_path / "a.csv", mf.simulate(phi, START, T, **model)), *flags.split())
    assert fit.kernel(R) == pytest.approx(phi(R), rel=0.01)
    if "alignment" in model:
        assert fit.alignment(R) == pytest.approx(model["alignment"](R), rel=0.01)
    if "--reach" in flags:
        assert fit.curve().basis.reach == 6


def test_the_command_line_overrides_a_case_file(learn, tmp_path):
    data = save(tmp_path / "a.csv", mf.simulate(phi, START, T, drift=lambda x: -x))
    (case := tmp_path / "case.toml").write_text(
        'data = "missing.csv"\n[read]\npixel = 2\n'
        '[learn]\nnormalization = "sum"\ndrift = ["-x", "-y"]'
    )
    fit = learn(data, "--case", case, "--normalization", "mean")
    assert fit.kernel(2 * R) == pytest.approx(2 * phi(R), rel=0.01)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "names no data"),
        ('data = "*.tsv"', "no file matches '*.tsv'"),
        ('data = "a.csv"\n[learn]\nordre = 2', "unknown key 'ordre'"),
        ('data = "a.csv"\n[masses]\n0 = -1', "masses.0 should be greater than 0"),
        ('data = "a.csv"\nframes = [0, 99]', "from 0 to 40"),
        ('data = "a.csv"\n[[fixed]]\nat = [1]', "must have 2 coordinates"),
        ('data = "a.csv"\n[[fixed]]\nat = [0, 0]\nmass = 1', "give the mass of every body"),
    ],
)
def test_a_wrong_case_file_is_named_with_the_cause(tmp_path, capsys, text, message):
    save(tmp_path / "a.csv", mf.Trajectories(START[:, None] + 0 * T[:, None, None], T))
    (case := tmp_path / "case.toml").write_text(text)
    assert main(["learn", str(case), "--out", str(tmp_path / "out")]) == 2
    error = capsys.readouterr().err
    assert "case.toml: " in error
    assert message in error
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("frames", ["", "frames = [0, 3658]"])
def test_the_planets_files_give_the_inverse_square_and_the_suns_mass(
    learn, tmp_path, data_dir, frames
):
    masses = "\n".join(f"{name} = {mass}" for name, mass in PLANETS.items())
    (case := tmp_path / "case.toml").write_text(
        f"data = '{data_dir}/jpl_horizons/*.txt'\n{frames}\n[masses]\n{masses}\n"
        "[[fixed]]\nname = 'sun'\nat = [0, 0, 0]\nmass = 1.988415828e30\n[learn]\norder = 2"
    )
    fit = learn(case)
    r = 1.496e8 * np.array([0.39, 0.72, 1, 1.52, 5.2, 9.6, 19.2, 30.1])
    assert np.polyfit(np.log(r), np.log(fit.kernel(r)), 1)[0] == pytest.approx(-2, abs=0.01)
    assert 1.988415828e30 * fit.kernel(r) * r**2 == pytest.approx(1.3271244e11, rel=0.005)
    assert fit.trusted == bool(frames)  # later on, the Moon circles an Earth whose file has ended


def test_a_dump_gives_the_lennard_jones_force_with_no_options(learn, data_dir):
    fit, r = learn(data_dir / "lj_melt/dump.lammpstrj.gz"), np.linspace(0.95, 2.4, 30)
    assert fit.trusted
    assert fit.kernel(r) == pytest.approx(24 * r**-7 - 48 * r**-13, rel=0.005, abs=0.005)


@pytest.mark.parametrize("order", [0, 1, 2])
def test_other_units_rescale_the_fit_and_change_nothing_else(order):
    x = mf.simulate(phi, START, T, **SECOND if order == 2 else {"nu": 0.001, "seed": 0}).positions
    apart = x[:, :, None] - x[:, :, :, None]
    forces = np.sum(apart * np.exp(-np.sum(apart**2, axis=-1, keepdims=True) / 4), axis=3)
    results = []
    for length, time in (1, 1), (1e6, 1), (1e-6, 1), (1, 1e6), (1, 1e-6):
        unit = length / time ** (order or 2)
        paths = mf.Trajectories(length * x, time * T, forces=None if order else unit * forces)
        fit = mf.learn(paths, order=order or None)
        assert fit.trusted
        curves = [fit.kernel(length * R), *fit.band(length * R)]
        results.append([*np.concatenate(curves) / unit, fit.nu * time / length**2])
        assert results[-1] == pytest.approx(results[0], rel=1e-5)
