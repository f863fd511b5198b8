"""`example`: the meshes, case files and demos that come with the package."""

from pathlib import Path

from ..core import checks

PACKAGE = Path(__file__).parents[1]
# A wheel has meshes/ and demos/ inside the package, and a checkout beside it.
ROOT = PACKAGE / "examples" if (PACKAGE / "examples").is_dir() else PACKAGE.parent


def example(name: str) -> Path:
    """Return the path of an example file, such as `"disk.msh"`, `"case.toml"` or `"cubic.py"`.

    A wrong name lists the valid ones.
    """
    found = [*ROOT.glob("meshes/*.*"), *ROOT.glob("demos/*.*")]
    files = {path.name: path for path in sorted(found) if path.suffix != ".md"}
    checks.choice("The example", name, list(files))
    return files[name]
