"""`meanfield-fem inspect`: what files hold, and what stands in the way of learning from them."""

from argparse import Namespace
from pathlib import Path

from ..core.errors import Unsettled
from ..parallel import Comm
from ..report.description import Description, describe
from .data import read_data


def run(arguments: Namespace, comm: Comm) -> None:
    """Describe the files as `learn` would read them: together, where they make one experiment."""
    meshes = [path for path in arguments.data if path.suffix.lower() == ".msh"]
    others = [path for path in arguments.data if path not in meshes]
    for paths in [[path] for path in meshes] + [others] * bool(others):
        for named, description in _described(paths, arguments, comm):
            if comm.rank == 0:
                print(f"{', '.join(map(str, named))}\n{description}")


def _described(
    paths: list[Path], arguments: Namespace, comm: Comm
) -> list[tuple[list[Path], Description]]:
    try:
        if paths[0].suffix.lower() == ".msh":
            from ..fem.msh import read_mesh

            return [(paths, describe(read_mesh(paths[0], comm)))]
        data = read_data(arguments, comm, paths)
    except Unsettled as error:
        if len(paths) > 1:
            return [each for path in paths for each in _described([path], arguments, comm)]
        found = error.found.replace("\n", "\n" + 13 * " ")
        return [(paths, Description({"holds": found}, [str(error)]))]
    if isinstance(data, list):
        return [([path], describe(each)) for path, each in zip(paths, data, strict=True)]
    return [(paths, describe(data))]
