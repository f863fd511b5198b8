"""The figures of observations against the model, and of their residuals."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..core.types import Array
from .canvas import BLUE, GREY, RED, logarithmic, panels, title
from .comparisons import Balance, Comparison, Snapshots, on_grid

_DOTS: dict[str, Any] = {"ls": "", "marker": ".", "ms": 4, "mew": 0, "alpha": 0.6, "color": BLUE}


def comparison_figure(seen: Comparison) -> Figure:
    """Draw the observations and the model."""
    if isinstance(seen, Snapshots) and seen.points.shape[1] == 2:
        figure, axes = panels(2, seen.shown.size, (3.5, 3.0))
        for k, time in enumerate(seen.shown):
            top = max(seen.modelled[k].max(), np.nanmax(seen.observed[k], initial=0))
            for ax, name in zip(axes[:, k], ("observed", "modelled"), strict=True):
                _map(ax, seen.points, getattr(seen, name)[k], cmap="viridis", vmin=0, vmax=top)
                title(ax, f"{name}, t = {time:.4g}")
        return figure
    figure, ((ax,),) = panels(1, 1, (6.4, 4.2))
    if isinstance(seen, Balance):
        _parity(ax, seen)
    else:
        for k, colour in enumerate(_colours(seen)):
            ax.plot(seen.points, seen.observed[k], **_DOTS | {"color": colour, "ms": 7})
            ax.plot(seen.points, seen.modelled[k], c=colour, lw=1, label=f"t = {seen.shown[k]:.4g}")
        ax.set(xlabel=seen.labels[0], ylabel=f"{seen.labels[1]}   (dots observed, lines modelled)")
    ax.legend(fontsize="small")
    return figure


def residual_figure(seen: Comparison) -> Figure:
    """Draw observed − modelled, and its course in time."""
    figure, ((left, right),) = panels(1, 2, (4.4, 3.4))
    residual, label = seen.observed - seen.modelled, "observed − modelled"
    if isinstance(seen, Balance):
        for ax, x in (left, seen.modelled), (right, seen.times):
            ax.plot(x, residual, **_DOTS)
            ax.axhline(0, color=GREY, lw=0.6)
        left.set(xlabel=f"modelled {seen.quantity}", ylabel=label)
        right.set(xlabel="time", ylabel=label)
        return figure
    if seen.points.shape[1] == 1:
        for values, colour in zip(residual, _colours(seen), strict=True):
            left.plot(seen.points, values, color=colour, lw=0.8)
        left.set(xlabel=seen.labels[0], ylabel=label)
    else:
        size = np.nanmax(np.abs(residual[-1]), initial=1e-300)
        _map(left, seen.points, residual[-1], cmap="RdBu_r", vmin=-size, vmax=size)
        title(left, f"{label}, t = {seen.shown[-1]:.4g}")
    right.plot(seen.times, 100 * seen.misfit, ".-", color=BLUE, lw=1, ms=3)
    right.set(xlabel="time", ylabel=f"r.m.s. residual, % of {seen.labels[1]}")
    right.set_ylim(0, 110 * seen.misfit.max() or 1)
    return figure


def _colours(seen: Snapshots) -> Array:
    return colormaps["viridis"](np.linspace(0, 0.85, seen.shown.size))


def _parity(ax: Axes, seen: Balance) -> None:
    ax.plot(seen.modelled, seen.observed, label="samples", **_DOTS)
    ends = [seen.modelled.min(), seen.modelled.max()]
    ax.plot(ends, ends, color=GREY, lw=0.7, zorder=1, label="equality")
    if np.std(seen.observed - seen.modelled) > 0.2 * np.std(seen.observed):
        # Noise hides the trend of single samples, but not that of their means.
        bins = np.array_split(np.argsort(seen.modelled), -(-seen.modelled.size // 400))
        x, y = ([side[b].mean() for b in bins] for side in (seen.modelled, seen.observed))
        ax.plot(x, y, "o", color=RED, ms=4, label="means of neighbouring samples")
    sizes = np.abs(seen.observed)
    if (typical := np.median(sizes)) and 30 < sizes.max() / typical < 1e4:
        for name in "xy":
            logarithmic(ax, name, 10 ** np.ceil(np.log10(typical)))
    ax.set(xlabel=f"modelled {seen.quantity}", ylabel=f"observed {seen.quantity}")


def _map(ax: Axes, points: Array, values: Array, **colours: Any) -> None:
    """Colour a grid's cells, or else each point: triangles would cover a mesh's holes."""
    image: Any
    if on_grid(points):
        x, y = map(np.unique, points.T)
        image = ax.pcolormesh(x, y, values.reshape(x.size, y.size).T, rasterized=True, **colours)
    else:
        size = min(30_000 / len(points), 60)
        image = ax.scatter(
            points[:, 0], points[:, 1], size, values, lw=0, rasterized=True, **colours
        )
    extent = np.ptp(points, axis=0)
    ax.set(xlabel="x", ylabel="y", facecolor="#dddddd")
    ax.set_aspect("equal" if extent.max() < 4 * extent.min() else "auto")
    bar = ax.figure.colorbar(image, ax=ax)
    bar.ax.locator_params(nbins=4)
    bar.ax.ticklabel_format(scilimits=(-2, 3))
    bar.ax.yaxis.set_offset_position("left")
