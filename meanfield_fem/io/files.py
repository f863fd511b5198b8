"""Reading that blames the file, and writing that either completes or changes nothing."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from ..core.errors import InputError

type PathLike = str | os.PathLike[str]

NUMBER = re.compile(r"\d+(?:\.\d+)?(?:[eE][-+]\d+)?")  # in a file's name


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Start the message of the block's InputError with the file that it is about."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(f"{path}: "):
            raise
        error.args = (f"{path}: {error}",)
        raise


@contextmanager
def parsing(path: PathLike, what: str) -> Iterator[None]:
    """Turn whatever a library raises on reading `path` as `what` into an InputError."""
    with naming(path):
        try:
            yield
        except (InputError, MemoryError):
            raise
        except FileNotFoundError:
            raise InputError("there is no such file. Check the path.") from None
        except (IsADirectoryError, PermissionError) as error:
            raise InputError(f"cannot be opened: {os.strerror(error.errno or 0)}.") from None
        except Exception as error:  # parsers raise all kinds on damaged input
            raise InputError(
                f"cannot be read as {what} ({error}). It is damaged, cut short or in another "
                "format: copy or save it again."
            ) from error


@contextmanager
def storing(path: PathLike) -> Iterator[None]:
    """Turn the system's refusal to write `path` into an InputError."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise InputError(
            f"{path}: cannot be written: {cause}. Choose a writable folder with enough room."
        ) from error


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a free name beside `path`. If the block succeeds, that file becomes `path`, whole."""
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid4().hex}.part")
    with storing(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            flush(draft)
            draft.replace(target)
            flush(target.parent)
        finally:
            draft.unlink(missing_ok=True)


def flush(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def in_sequence(paths: list[Path]) -> list[Path]:
    """Sort files by the numbers in their names, so that 2 comes before 10 and 0.25 before 0.5."""
    return sorted(paths, key=lambda p: list(map(float, NUMBER.findall(str(p)))))
