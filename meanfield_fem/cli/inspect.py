"""`meanfield-fem inspect`: what files hold, and what stands in the way of learning from them."""

from argparse import Namespace
from pathlib import Path

from ..core.errors import Unsettled
from ..io.cases.learn import LearnCase
from ..io.hints import UnsettledSeries
from ..parallel import Comm
from ..report.description import Description, describe
from .data import completed, read_data, with_case


def run(arguments: Namespace, comm: Comm) -> None:
    """Describe the files as `learn` would read them: together, where they make one experiment."""
    arguments, case = with_case(arguments, comm)
    meshes = [path for path in arguments.data if path.suffix.lower() == ".msh"]
    others = [path for path in arguments.data if path not in meshes]
    for paths in [[path] for path in meshes] + [others] * bool(others):
        for named, description in _described(paths, arguments, case, comm):
            if comm.rank == 0:
                shown = named if len(named) < 10 else [*named[:2], "…", named[-1]]
                print(f"{', '.join(map(str, shown))}\n{description}")


def _described(
    paths: list[Path], arguments: Namespace, case: LearnCase, comm: Comm
) -> list[tuple[list[Path], Description]]:
    try:
        if paths[0].suffix.lower() == ".msh":
            from ..fem.msh import read_mesh

            return [(paths, describe(read_mesh(paths[0], comm)))]
        data = read_data(arguments, comm, paths)
    except Unsettled as error:
        if len(paths) > 1 and not isinstance(error, UnsettledSeries):
            return [each for path in paths for each in _described([path], arguments, case, comm)]
        found = error.found.replace("\n", "\n" + 13 * " ")
        return [(paths, Description({"holds": found}, [str(error)]))]
    data = completed(data, arguments, case, comm)[0]
    if not isinstance(data, list):
        return [(paths, describe(data))]
    if len(data) == len(paths):
        return [([path], describe(each)) for path, each in zip(paths, data, strict=True)]
    described = [(paths, describe(each)) for each in data]
    for k, (_, about) in enumerate(described, 1):
        about.facts = {"experiment": f"{k} of {len(data)}"} | about.facts
    return described
