"""Densities in TIFF stacks."""

import logging
from dataclasses import replace
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ...core import checks
from ...core.errors import InputError, Unsettled
from ...core.grid import GridDensity
from ...core.limits import require_memory
from ...parallel import Comm, together
from ..files import in_sequence, naming, parsing
from ..hints import Hints
from ..lazy import LazyArray
from .units import calibrated


def read_tiff(path: Path, hints: Hints, comm: Comm) -> GridDensity:
    """Read a stack, in ImageJ's or OME's units, or else in pixels and frames. Collective."""
    with together(comm), naming(path):
        density = _density(*_stack(path), hints, path)
    return density


def read_frames(paths: list[Path], hints: Hints, comm: Comm) -> GridDensity | None:
    """Read one image for each time, or return None if the files are stacks. Collective."""
    with together(comm):
        first, axes, steps = _stack(paths[0])
        density = None
        if axes.strip("CS") == "YX":
            require_memory(10 * first.size * len(paths), "These images", "Join them in one stack.")
            frames = np.empty((len(paths), *first.shape), first.dtype)
            for k, path in enumerate(in_sequence(paths)):
                if (image := _stack(path)[0]).shape != first.shape or image.dtype != first.dtype:
                    raise InputError(f"{path}: differs in size or depth from {paths[0]}.")
                frames[k] = image
            with naming(paths[0]):
                density = _density(frames, f"T{axes}", steps, hints, paths[0])
    return density


def _stack(path: Path) -> tuple[Any, str, dict[str, float]]:
    """Return the pixels, the letters of their axes, and the steps along those that are known."""
    complaints, log = BufferingHandler(10**6), logging.getLogger("tifffile")
    log.addHandler(complaints)
    try:
        with parsing(path, "a TIFF file"), tifffile.TiffFile(path) as file:
            series, count = file.series[0], len(file.pages)
            # Of a file that is cut short, tifffile keeps the pages that it can, and logs the rest.
            if errors := [r for r in complaints.buffer if r.levelno >= logging.ERROR]:
                raise OSError(errors[0].getMessage())
            if len(file.series) == count > 1:  # written one page at a time
                require_memory(count * series.nbytes, "This stack", "Crop it.")
                return file.asarray(range(count)), f"T{series.axes}", _steps(file)
            if len(file.series) > 1:
                raise InputError("holds several series of images. Save one to a file.")
            if series.dataoffset is not None:
                return tifffile.memmap(path, mode="r"), series.axes, _steps(file)
            require_memory(series.nbytes, "This stack", "Save it without compression.")
            return series.asarray(), series.axes, _steps(file)
    finally:
        log.removeHandler(complaints)


def _steps(file: Any) -> dict[str, float]:
    if file.is_ome:
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
        keys = {"T": "TimeIncrement", **{axis: f"PhysicalSize{axis}" for axis in "XYZ"}}
        return {axis: float(pixels[key]) for axis, key in keys.items() if pixels.get(key)}
    if (notes := file.imagej_metadata) is None:
        return {}
    steps = {a: float(notes[k]) for a, k in (("T", "finterval"), ("Z", "spacing")) if notes.get(k)}
    across, down = file.pages[0].resolution
    return steps | {"X": 1 / across, "Y": 1 / down}


def _density(
    pixels: Any, axes: str, steps: dict[str, float], hints: Hints, path: Path
) -> GridDensity:
    found = f"Images of {' × '.join(map(str, pixels.shape))} pixels, along the axes {axes}."
    # A plain stack is a film, whatever its writer calls that axis, unless it says channel.
    axes = "TYX" if axes[1:] == "YX" and (axes[0] != "C" or hints.order) else axes
    for channel in {"C", "S"} & set(axes):
        if "u" not in hints.names:
            raise Unsettled("has several channels. Choose one with --name u=1, 2 and so on.", found)
        valid = [str(k + 1) for k in range(pixels.shape[axes.index(channel)])]
        k = valid.index(checks.choice("the channel", str(hints.names["u"]), valid))
        pixels = pixels[(slice(None),) * axes.index(channel) + (k,)]
        axes = axes.replace(channel, "")
    axes = (hints.order or ("TYX" if len(axes) == 3 else axes)).upper()
    if len(axes) != pixels.ndim or sorted(axes) != sorted("TXYZ"[: max(2, pixels.ndim)]):
        raise Unsettled("needs a time axis. State the axes with --order, as in tx or tzyx.", found)
    u = LazyArray.of(pixels, path).transpose([axes.index(a) for a in "TXYZ" if a in axes])
    if "Z" in axes and "Z" not in steps and "X" in steps:
        raise Unsettled("states no distance between its slices. Set it in ImageJ.", found)
    unit = steps.get("X", 1.0) if hints.pixel else 1.0
    grid = [
        np.arange(n) * steps.get(a, 1.0) / unit for a, n in zip("XYZ", u.shape[1:], strict=False)
    ]
    if hints.times is None:
        hints = replace(hints, interval=hints.interval or steps.get("T", 1.0))
    return calibrated(u, grid, None, hints, found)
