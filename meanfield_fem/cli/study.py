"""`meanfield-fem study`: run one of `mf.studies`, and write its table, summary and figure."""

import inspect
import json
import tomllib
from argparse import Namespace
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError

from .. import studies
from ..core import checks
from ..core.bases import BSplines
from ..core.errors import InputError
from ..core.kernels import NAMED
from ..io.cases.forward import InitialTable, KernelTable, TimeTable
from ..io.folder import ResultFolder
from ..learning import learn
from ..parallel import Comm, on_root, together
from ..report.tables import as_json, write_table
from ..studies.study import Study
from .checkpoint import JobCheckpoint
from .data import completed, read_data, with_case
from .progress import showing_progress

VERSION = 1
RESULTS = TABLE, SUMMARY, FIGURE = "study.csv", "study.json", "study.png"
SUPPLIED = ("data", "fit", "comm", "progress", "checkpoint")  # by the command itself


def run(arguments: Namespace, comm: Comm) -> None:
    """Run the study `arguments.study` and write the result. Collective."""
    name, study = arguments.study, getattr(studies, arguments.study.replace("-", "_"))
    parameters = inspect.signature(study, eval_str=True).parameters
    folder = ResultFolder(arguments.out, RESULTS, arguments.force, comm)
    folder.check()
    checkpoint = JobCheckpoint.of(arguments)
    given = {key: _parsed(text) for key, text in arguments.settings}
    reads = "data" in parameters or "fit" in parameters
    if reads != bool(arguments.data or arguments.case):
        raise InputError(f"{name} {'needs' if reads else 'makes its own data, so takes no'} DATA.")
    if arguments.nu is not None and not reads:
        given.setdefault("nu", arguments.nu)
    _check_keys(name, given, parameters)
    data = None
    terms: dict[str, Any] = {}
    if reads:
        arguments, case = with_case(arguments, comm)
        data, terms = completed(read_data(arguments, comm), arguments, case, comm)
        terms |= {k: v for k in ("nu", "method") if (v := vars(arguments).get(k)) is not None}
    with together(comm):
        values = {key: _value(key, value, parameters[key], data) for key, value in given.items()}
    with showing_progress(comm, arguments.quiet) as progress:
        if "fit" in parameters:
            terms = {
                "fit": learn(data, comm=comm, progress=progress, checkpoint=checkpoint, **terms)
            }
        if "data" in parameters:
            terms["data"] = data
        if not reads:
            terms = {"checkpoint": checkpoint}
        result = study(**terms | values, comm=comm, progress=progress)
    record = {"study": name, "files": arguments.data, "settings": given}
    if fit := terms.get("fit"):
        record |= {"trusted": fit.trusted, "verdict": fit.verdict}
    with folder.staging() as stage:
        on_root(comm, lambda: _write(result, record, stage))
    checkpoint.release(comm)
    if comm.rank == 0:
        verdict = f"{fit.verdict}\n" if fit else ""
        print(f"{verdict}{result}\nWrote {', '.join(RESULTS)} in {folder.path}")


def _parsed(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _check_keys(
    name: str, given: dict[str, Any], parameters: Mapping[str, inspect.Parameter]
) -> None:
    valid = [k for k, p in parameters.items() if k not in SUPPLIED and p.kind != p.VAR_KEYWORD]
    for key in given:
        checks.choice(f"A key of {name}", key, valid)
    needed = [key for key in valid if parameters[key].default is inspect.Parameter.empty]
    if missing := [f"{key}=..." for key in needed if key not in given]:
        raise InputError(f"{name} needs more. Add --set {' '.join(missing)}")


def _value(key: str, value: Any, parameter: inspect.Parameter, data: Any) -> Any:
    """Return the argument that a setting stands for."""
    first = data[0] if isinstance(data, list) else data
    try:
        if data is not None and (built := _built(key, value, first)) is not None:
            return built
        adapter = TypeAdapter(parameter.annotation, config=ConfigDict(arbitrary_types_allowed=True))
        if not isinstance(value, list):
            with suppress(ValidationError):
                return adapter.validate_python([value])
        return adapter.validate_python(value)
    except ValidationError as error:
        fault = error.errors()[0]
        cause = fault["msg"].removeprefix("Value error, ").rstrip(".")
        where = "".join(f"{part}: " for part in fault["loc"][-1:] if isinstance(part, str))
        raise InputError(f"--set {key} is {value!r}. {where}{cause}.") from None


def _built(key: str, value: Any, experiment: Any) -> Any:
    """Return a kernel, basis, times or states, written as in a case file; or else None."""
    match key, value:
        case "truth", str():
            spelling = "name" if value in NAMED else "formula"
            return KernelTable.model_validate({spelling: value}).function()
        case "truth", _:
            return KernelTable.model_validate(value).function()
        case "basis", dict() if "reach" in value and value.keys() <= {"reach", "size", "degree"}:
            return BSplines(**value)
        case "basis", _:
            raise InputError("Write the basis as in --set 'basis={reach=8, size=40, degree=3}'.")
        case "times", _:
            table = value if isinstance(value, dict) else {"times": value}
            return TimeTable.model_validate(table).values()
        case "initial" | "candidates", _:
            states = value if isinstance(value, list) else [value]
            if hasattr(experiment, "positions"):
                return states
            tables = [{"formula": s} if isinstance(s, str) else s for s in states]
            return [InitialTable.model_validate(t).function(experiment.dim) for t in tables]
    return None


def _write(study: Study, record: dict[str, Any], stage: Path) -> None:
    rows = [
        (line.label, line.x[k], replicate, y)
        for line in study.lines
        for (k, replicate), y in np.ndenumerate(line.y)
    ]
    columns = map(np.array, zip(*rows, strict=True))
    write_table(stage / TABLE, dict(zip(("line", "x", "replicate", "y"), columns, strict=True)))
    keys = "slope", "standard_error", "published"
    slopes = {
        line.label: dict(zip(keys, (*line.slope, line.published), strict=True))
        for line in study.lines
        if line.power_law
    }
    summary = {"format": "meanfield-fem study", "version": VERSION, **record}
    summary |= {"title": study.title, "x": study.xlabel, "y": study.ylabel}
    summary |= {"slopes": slopes, "findings": study.findings}
    (stage / SUMMARY).write_text(json.dumps(as_json(summary), indent=2) + "\n")
    study.plot().savefig(stage / FIGURE)
