"""The figure of a learned kernel."""

from typing import TYPE_CHECKING, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..core.checks import kernel_values
from ..core.types import Array, Kernel

if TYPE_CHECKING:
    from ..fit import Fit

_BLUE, _SAND, _GREY = "#0b5cad", "#e9c98b", "#8a8a8a"


def kernel_figure(fit: "Fit", ax: Axes | None = None, truth: Kernel | None = None) -> Figure:
    """Draw φ and its 95% band over ρ, hatched where the data do not determine φ.

    A known kernel `truth` is drawn dashed. Without `ax`, the figure is a new one that pyplot does
    not hold: call its `savefig`.
    """
    if ax is None:
        ax = Figure(figsize=(6.4, 4.2), dpi=150, layout="constrained").subplots()
    rho = fit.exploration
    end = min(rho.support[1], 1.1 * float(rho.quantile(0.9995)))
    r = np.linspace(0, end, 1001)
    r[0] = r[1] / 2  # a true kernel may be singular at 0
    phi, known, weight = fit.kernel(r), fit.identifiable(r), rho(r)
    lower, upper = fit.band(r, level=0.95)

    # These two span the axes' height, whatever the limits of φ.
    height = ax.get_xaxis_transform()
    shade = 0.6 * weight / weight.max()
    ax.fill_between(
        r, shade, transform=height, color=_SAND, alpha=0.5, lw=0, label="ρ, scaled", zorder=0
    )
    if not known.all():
        hatched = ax.fill_between(r, 1, where=~known, transform=height, label="not identifiable")
        hatched.set(facecolor="none", edgecolor=_GREY, hatch="///", alpha=0.4, linewidth=0)
    ax.axhline(0, color=_GREY, lw=0.6)
    ax.fill_between(r, lower, upper, color=_BLUE, alpha=0.22, lw=0, label="95% band")
    ax.plot(r, phi, color=_BLUE, lw=1.8, label="learned φ")

    # The limits follow what the data determine: elsewhere the band can be of any size.
    focus = known if known.any() else weight > 0.01 * weight.max()
    shown = [phi[focus], *(np.percentile(edge[focus], [5, 95]) for edge in (lower, upper))]
    if truth is not None:
        exact = kernel_values(truth, r, "truth")
        ax.plot(r, exact, color="black", lw=1, ls="--", label="true φ")
        shown.append(np.percentile(exact[focus], [2, 98]))
    ax.set(xlim=(0, end), ylim=_limits(np.concatenate(shown)))
    ax.set(xlabel="distance r", ylabel="φ(r)   (positive attracts)")
    ax.legend(fontsize="small", framealpha=0.9)
    return cast(Figure, ax.get_figure(root=True))


def _limits(values: Array) -> tuple[float, float]:
    low, high = float(values.min(initial=0)), float(values.max(initial=0))
    margin = 0.08 * (high - low) or 1.0
    return low - margin, high + margin
