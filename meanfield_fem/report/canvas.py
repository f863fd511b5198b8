"""What all figures share. Fixed margins and plain tick labels keep them quick to draw."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

BLUE, SAND, GREY, RED = "#0b5cad", "#e9c98b", "#8a8a8a", "#c2410c"

_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def panels(rows: int, columns: int, size: tuple[float, float]) -> tuple[Figure, Any]:
    """Return a figure and its axes[row, column], each `size` inches with its labels."""
    (width, height), left, right, bottom, top = size, 0.9, 0.2, 0.55, 0.35
    figure = Figure(figsize=(columns * width, rows * height), dpi=150)
    margins = {
        "left": left / width / columns,
        "right": 1 - right / width / columns,
        "bottom": bottom / height / rows,
        "top": 1 - top / height / rows,
        "wspace": (left + right) / (width - left - right),
        "hspace": (bottom + top) / (height - bottom - top),
    }
    axes = figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins)
    for ax in axes.flat:
        ax.locator_params(nbins=6)
        ax.ticklabel_format(scilimits=(-3, 4))
    return figure, axes


def title(ax: Axes, text: str) -> None:
    """Set a title that is shown as it is written, dollar signs included."""
    ax.set_title(text, y=1, fontsize="medium", parse_math=False, usetex=False)


def logarithmic(ax: Axes, name: str, linear: float = 0) -> None:
    """Make the axis "x" or "y" logarithmic: in both signs, if it is to be `linear` near 0."""
    scale, axis = (ax.set_xscale, ax.xaxis) if name == "x" else (ax.set_yscale, ax.yaxis)
    if linear:
        scale("symlog", linthresh=linear)
    else:
        scale("log")
    axis.get_major_locator().set_params(numticks=9)  # type: ignore[call-arg]
    axis.set_major_formatter(_power)
    axis.set_minor_locator(NullLocator())


def _power(value: float, _: float) -> str:
    exponent = np.log10(abs(value) or 1)
    if abs(exponent) < 1.5 or abs(exponent - round(exponent)) > 1e-6:
        return f"{value:g}".replace("-", "−")
    return "−" * int(value < 0) + "10" + str(round(exponent)).translate(_RAISED)
