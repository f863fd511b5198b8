"""What a study returns, and the sharing out of its replicates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from .. import parallel
from ..core.types import Array, Progress, silent
from .resuming import Ledger

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Line:
    """Measurements y[x, replicate]. If it is a `power_law`, its slope is fitted on log axes."""

    label: str
    x: Array
    y: Array
    power_law: bool = True
    published: float | None = None
    """The slope that theory or a paper gives."""

    @property
    def mean(self) -> Array:
        return self.y.mean(axis=1)

    @property
    def slope(self) -> tuple[float, float]:
        """The slope of log mean against log x, and its standard error from the fit's residuals."""
        x, y = np.log(self.x), np.log(self.mean)
        x, y = x - x.mean(), y - y.mean()
        slope = x @ y / (x @ x)
        spread = np.sum((y - slope * x) ** 2) / (x.size - 2) if x.size > 2 else np.nan
        return float(slope), float(np.sqrt(spread / (x @ x)))

    def __str__(self) -> str:
        if not self.power_law:
            return f"{self.label}: {self.mean[0]:.3g} to {self.mean[-1]:.3g}"
        published = "" if self.published is None else f" (published: {self.published:g})"
        slope, error = self.slope
        return f"{self.label}: slope {slope:.2f} ± {error:.2f}{published}"


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """Lines against one quantity, and further findings by name. It is the same on every rank."""

    title: str
    xlabel: str
    ylabel: str
    lines: Sequence[Line]
    findings: dict[str, float] = field(default_factory=dict)
    scales: tuple[str, str] = ("log", "log")

    def __getitem__(self, label: str) -> Line:
        return {line.label: line for line in self.lines}[label]

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the means, with their standard errors."""
        from matplotlib.figure import Figure

        ax = ax or Figure(figsize=(6.4, 4.2), dpi=150, layout="constrained").subplots()
        for line in self.lines:
            errors = line.y.std(axis=1) / np.sqrt(max(line.y.shape[1] - 1, 1))
            label = str(line) if line.power_law else line.label
            ax.errorbar(line.x, line.mean, errors, marker="o", ms=3, lw=1.2, label=label)
        ax.set(title=self.title, xlabel=self.xlabel, ylabel=self.ylabel)
        ax.set(xscale=self.scales[0], yscale=self.scales[1])
        ax.legend(fontsize="small")
        figure = ax.get_figure(root=True)
        assert figure is not None
        return figure

    def __repr__(self) -> str:
        findings = (f"{name}: {value:.4g}" for name, value in self.findings.items())
        return "\n  ".join([self.title, *map(str, self.lines), *findings])


def shared[Task, Result](
    work: Callable[[Task], Result],
    tasks: Sequence[Task],
    comm: parallel.Comm | None = None,
    progress: Progress = silent,
) -> list[Result]:
    """Return work(task) for every task, dealt out over the ranks. Collective.

    `work` runs on one rank, so it passes comm=parallel.SELF, and is seeded by its task alone.
    Within a `resumable` study, results that are numbers or arrays are saved, and not found again.
    """
    comm, ledger = parallel.world(comm), Ledger.current()
    results: list[Result] = ledger.begin()
    for start in range(len(results), len(tasks), comm.size):
        with parallel.together(comm), Ledger.using(None):
            mine = [work(task) for task in tasks[start : start + comm.size][comm.rank :][:1]]
        results += (new := parallel.joined(mine, comm))
        progress("studying", len(results) / len(tasks))
        ledger.add(new)
    return results
