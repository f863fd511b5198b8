"""The figures of the learned curves, and of the spectrum."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.ndimage import uniform_filter1d

from ..core.checks import kernel_values
from ..core.types import Array, Kernel
from ..inverse import Curve
from .canvas import BLUE, GREY, SAND, logarithmic, panels, title
from .tables import DECADES, spans_decades


def curves_figure(curves: Sequence[Curve]) -> Figure:
    """Draw each curve in a panel of its own."""
    columns = min(len(curves), 2 if len(curves) <= 4 else 3)
    size = (6.4, 4.2) if len(curves) == 1 else (4.8, 3.5)
    figure, axes = panels(-(-len(curves) // columns), columns, size)
    for ax, curve in zip(axes.flat, curves, strict=False):
        kernel_figure(curve, ax)
        if len(curves) > 1:
            title(ax, curve.name)
    for ax in axes.flat[len(curves) :]:
        ax.remove()
    return figure


def kernel_figure(curve: Curve, ax: Axes | None = None, truth: Kernel | None = None) -> Figure:
    """Draw a curve and its 95% band over ρ, hatched where the data do not determine it.

    A known kernel `truth` is drawn dashed. Without `ax`, the figure is a new one that pyplot does
    not hold: call its `savefig`.
    """
    ax = ax or panels(1, 1, (6.4, 4.2))[1][0, 0]
    rho, aligns = curve.exploration, curve.name.startswith("alignment")
    symbol, (start, end) = "a" if aligns else "φ", rho.support
    end = min(end, 1.1 * float(rho.quantile(0.9995)))
    if wide := spans_decades(rho) or _falls_by_decades(curve):
        r = np.geomspace(start or float(rho.quantile(1e-3)), end, 1001)
        logarithmic(ax, "x")
    else:
        r = np.linspace(start, end, 1001)
    # ρ is averaged over a few points, so that no narrow peak is missed or dwarfs the rest.
    shares = np.linspace(0, 1, 20_001)
    weight = np.gradient(np.interp(r, rho.quantile(shares), shares))
    weight = uniform_filter1d(weight, 9).clip(0)
    r[0] = r[0] or r[1] / 2  # a true kernel may be singular at 0
    phi, known = curve(r), curve.identifiable(r)
    lower, upper = curve.band(r, level=0.95)

    # These two span the axes' height, whatever the limits of φ.
    height: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "lw": 0, "zorder": 0}
    shade, label = 0.6 * weight / weight.max(), "rρ, scaled" if wide else "ρ, scaled"
    ax.fill_between(r, shade, color=SAND, alpha=0.5, label=label, **height)
    if not known.all():
        hatched = ax.fill_between(r, 1, where=~known, label="not identifiable", **height)
        hatched.set(facecolor="none", edgecolor=GREY, hatch="///", alpha=0.4)
    ax.fill_between(r, lower, upper, color=BLUE, alpha=0.22, lw=0, label="95% band")
    ax.plot(r, phi, color=BLUE, lw=1.8, label=f"learned {symbol}")

    # The limits follow what the data determine: elsewhere the band can be of any size.
    focus = known if known.any() else weight > 0.01 * weight.max()
    shown = [phi[focus], *(np.percentile(edge[focus], [5, 95]) for edge in (lower, upper))]
    if truth is not None:
        exact = kernel_values(truth, r, "truth")
        ax.plot(r, exact, color="black", lw=1, ls="--", label=f"true {symbol}")
        shown.append(np.percentile(exact[focus], [2, 98]))
    sure = focus & (lower * upper > 0)
    _scale(ax, np.concatenate(shown), phi[sure], weight[sure], wide)
    ax.set(xlim=(r[0] if start or wide else 0, end), xlabel="distance r")
    ax.set_ylabel("a(r)   (positive aligns)" if aligns else "φ(r)   (positive attracts)")
    ax.legend(fontsize="small", framealpha=0.9)
    return cast(Figure, ax.get_figure(root=True))


def spectrum_figure(spectrum: Array) -> Figure:
    """Draw the positive eigenvalues of the data's operator."""
    figure, ((ax,),) = panels(1, 1, (6.4, 3.4))
    positive = spectrum[spectrum > 0]
    ax.plot(1 + np.arange(positive.size), positive, "o", color=BLUE, ms=3)
    if positive.size:
        logarithmic(ax, "y")
    ax.xaxis.get_major_locator().set_params(integer=True)
    ax.set(xlabel=f"mode ({positive.size} of {spectrum.size} are above 0)", ylabel="eigenvalue")
    return figure


def _falls_by_decades(curve: Curve) -> bool:
    """Does the curve attract throughout, and fade as a power of r does?"""
    r = curve.exploration.quantile(np.linspace(0.01, 0.99, 50))
    lower, upper = curve.band(r, level=0.95)
    return bool(r[-1] > 10 * r[0] and lower.min() > 0 and lower[0] > DECADES * upper[-1])


def _scale(ax: Axes, shown: Array, sure: Array, weight: Array, wide: bool) -> None:
    """Fit the vertical axis to `shown`: logarithmic if the values of known sign span decades."""
    low, high = float(shown.min(initial=0)), float(shown.max(initial=0))
    sizes, peak = np.abs(sure), max(-low, high)
    typical = np.sqrt(weight @ sure**2 / weight.sum()) if weight.any() else 0
    if wide and weight.any() and (sure > 0).all() and peak > DECADES * sizes.min():
        logarithmic(ax, "y")
        ax.set_ylim(sizes.min() / 3, 3 * peak)
        return
    ax.axhline(0, color=GREY, lw=0.6)
    if typical and (peak > 30 * typical or (wide and peak > DECADES * np.median(sizes))):
        linear = float(10 ** np.ceil(np.log10(np.median(sizes) if wide else typical)))
        logarithmic(ax, "y", linear)
        ax.set_ylim(min(2 * low, -linear), max(2 * high, linear))
    else:
        margin = 0.08 * (high - low) or 1.0
        ax.set_ylim(low - margin, high + margin)
