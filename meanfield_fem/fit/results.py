"""A fit's folder of results: tables, figures, a summary, a report and the fit itself."""

import json
import platform
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import parallel
from ..core.samples import Samples
from ..core.trajectories import Trajectories
from ..io.files import PathLike
from ..io.folder import ResultFolder
from ..report.comparisons import MOST_EXPERIMENTS, Comparison
from ..report.lammps import pair_table
from ..report.tables import kernel_table, write_table
from .particles import Particles

if TYPE_CHECKING:
    from . import Fit

VERSION = 1
ALWAYS = REPORT, TABLE, SUMMARY, PAIRS, FIT = (
    "report.html",
    "kernel.csv",
    "summary.json",
    "pair.table",
    "fit.h5",
)
OPTIONAL = (
    r"(kernel-\d+-\d+|alignment(-\d+-\d+)?)\.csv"
    r"|(kernel|spectrum|(comparison|residuals)(-[2-4])?)\.(png|pdf)"
)
LIBRARIES = "numpy", "scipy", "numba", "dolfinx", "petsc4py", "mpi4py", "h5py"
SPECTRUM = (
    "The eigenvalues of the data's operator on L²(ρ). The data determine the modes with large "
    "ones, and the prior fills in the rest."
)


def result_folder(
    path: PathLike,
    overwrite: bool,
    comm: parallel.Comm,
    options: tuple[str, str] = ("the folder", "overwrite=True"),
) -> ResultFolder:
    """Return the folder, whose refusals name these `options`."""
    return ResultFolder(Path(path), ALWAYS, overwrite, comm, OPTIONAL, *options)


def write(
    fit: "Fit",
    folder: ResultFolder,
    data: Any,
    files: Sequence[PathLike],
    options: Mapping[str, Any],
) -> list[str]:
    """Write all the files or none, and return their names. Collective."""
    experiments = [] if data is None else data if isinstance(data, list | tuple) else [data]

    def publish(stage: Path) -> list[str]:
        summary = _summary(fit, experiments, files, options)
        _tables(fit, stage)
        _report(fit, experiments, summary, stage)
        (stage / SUMMARY).write_text(json.dumps(summary, indent=2) + "\n")
        return sorted(file.name for file in stage.iterdir())

    folder.check()
    with folder.staging() as stage:
        fit.save(stage / FIT, folder.comm)
        return parallel.on_root(folder.comm, lambda: publish(stage))


def _stems(fit: "Fit") -> list[str]:
    """Name each curve by its term and the numbers of its species, whose labels may be any text."""
    if not isinstance(setting := fit.setting, Particles):
        return ["kernel"]
    several = len(setting.labels) > 1
    return [term + f"-{a + 1}-{b + 1}" * several for term, a, b in setting.keys]


def _keyword(stem: str) -> str | None:
    return stem.upper().replace("-", "_") if stem.startswith("kernel") else None


def _tables(fit: "Fit", stage: Path) -> None:
    curves = dict(zip(_stems(fit), fit.estimate.curves, strict=True))
    for stem, curve in ({"kernel": fit.estimate.kernel} | curves).items():
        write_table(stage / f"{stem}.csv", kernel_table(curve))
    sections = {keyword: curve for stem, curve in curves.items() if (keyword := _keyword(stem))}
    factor, notes = fit.setting.pair_force()
    notes += ["This fit is NOT TRUSTED: see its report."] * (not fit.trusted)
    (stage / PAIRS).write_text(pair_table(sections, factor, notes))


def _summary(
    fit: "Fit", experiments: Sequence[Any], files: Sequence[PathLike], options: Mapping[str, Any]
) -> dict[str, Any]:
    errors, (factor, notes) = fit.standard_errors, fit.setting.pair_force()
    curves = [
        {
            "name": curve.name,
            "file": f"{stem}.csv",
            "lammps_keyword": _keyword(stem),
            "prior": curve.prior,
            "basis_size": curve.basis.size,
            "reach": curve.basis.reach,
            "identifiable_range": curve.identifiable_range,
            "uncertainty": curve.uncertainty,
        }
        for stem, curve in zip(_stems(fit), fit.estimate.curves, strict=True)
    ]
    summary = {
        "format": "meanfield-fem summary",
        "version": VERSION,
        "trusted": fit.trusted,
        "verdict": fit.verdict,
        "nu": fit.nu,
        "noise_level": fit.noise_level,
        "formula": fit.formula or None,
        "parameters": {
            name: {"value": value, "standard_error": errors[name]}
            for name, value in fit.parameters.items()
        },
        "curves": curves,
        "lammps": {"factor": factor, "notes": notes},
        "inputs": {"files": list(map(str, files)), "data": list(map(repr, experiments))},
        "settings": {"method": fit.method, **fit.setting.summary(), "options": options or None},
        "versions": {"meanfield-fem": version("meanfield-fem"), "python": platform.python_version()}
        | {name: sys.modules[name].__version__ for name in LIBRARIES if name in sys.modules},
        "left_out": [],
    }
    text = json.dumps(summary, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v))
    return json.loads(text, parse_constant=lambda _: None)  # JSON has no NaN and no infinity


@contextmanager
def _dispensable(what: str, left_out: list[str]) -> Iterator[None]:
    """Note the block's failure and go on: no illustration is worth the fit."""
    try:
        yield
    except Exception as error:
        left_out.append(f"{what} failed ({type(error).__name__}: {error}).")


def _comparisons(fit: "Fit", experiments: Sequence[Any], left_out: list[str]) -> list[Comparison]:
    if len(experiments) > MOST_EXPERIMENTS:
        left_out.append(f"Only the first {MOST_EXPERIMENTS} experiments are compared.")
    found: list[Comparison] = []
    if experiments and isinstance(experiments[0], Samples):
        from . import distances

        for k, samples in enumerate(experiments[:MOST_EXPERIMENTS], 1):
            with _dispensable(f"The comparison with experiment {k}", left_out):
                nu = (samples.nu or 0.0) if fit.nu is None else fit.nu
                found.append(distances.compare(fit.kernel, nu, samples, parallel.SELF))
        return found
    if not isinstance(setting := fit.setting, Particles):
        return list(fit.comparisons)
    from .rates import compare

    if setting.drift is True:
        left_out.append("No rates are compared, since a reloaded fit does not hold your drift.")
    elif not experiments or not isinstance(experiments[0], Trajectories):
        left_out.append("No rates are compared. Pass the observations to fit.write as data.")
    else:
        for k, paths in enumerate(experiments[:MOST_EXPERIMENTS], 1):
            with _dispensable(f"The comparison with experiment {k}", left_out):
                found.append(compare(setting, fit.estimate.curves, fit.nu, paths))
    return found


def _report(fit: "Fit", experiments: Sequence[Any], summary: dict[str, Any], stage: Path) -> None:
    from ..report import agreement, figures, page

    def drawn(stem: str, caption: str, draw: Callable[[], Any]) -> list[tuple[str, bytes]]:
        pictures = {}
        with _dispensable(f"The figure {stem}", summary["left_out"]):
            figure = draw()
            pictures = {"png": page.png(figure), "pdf": page.pdf(figure)}
        for suffix, content in pictures.items():
            (stage / f"{stem}.{suffix}").write_bytes(content)
        return [(caption, pictures["png"])] if pictures else []

    kernel, compared, residuals = drawn("kernel", "", fit.plot), [], []
    comparisons = _comparisons(fit, experiments, summary["left_out"])
    for k, seen in enumerate(comparisons, 1):
        which, end = f"Experiment {k}. " * (len(comparisons) > 1), f"-{k}" * (k > 1)
        draw = partial(agreement.comparison_figure, seen)
        compared += drawn(f"comparison{end}", which + seen.caption, draw)
        caption = which + "A model that holds leaves residuals that are small, or have no pattern."
        residuals += drawn(f"residuals{end}", caption, partial(agreement.residual_figure, seen))
    spectrum = drawn("spectrum", SPECTRUM, partial(figures.spectrum_figure, fit.spectrum))
    text = page.page(
        verdict=fit.verdict,
        trusted=fit.trusted,
        facts=fit.facts(),
        image=kernel and kernel[0][1],
        sections={"Data and model": compared, "Residuals": residuals, "Spectrum": spectrum},
        summary=summary,
    )
    (stage / REPORT).write_text(text, encoding="utf-8", errors="backslashreplace")
