"""What do more trajectories buy, what do sparse frames cost, and why are large crowds hard?

Three studies on Lu, Maggioni and Tang's two systems of ten particles: the error against the number
of runs, the bias against the gap between frames, and the coercivity constant against N.

Run `python demos/theory_trajectories.py`, with or without mpirun. It takes a few minutes, and draws
theory_trajectories.png, gap_bias.png and coercivity.png in out/.
"""

from pathlib import Path

from matplotlib.figure import Figure
from mpi4py import MPI

import meanfield_fem as mf

SETTINGS = [("opinion", 0.1), ("opinion", 0.5), ("lennard-jones", 0.05), ("lennard-jones", 0.25)]


def draw(studies, path):
    if MPI.COMM_WORLD.rank == 0:
        rows = (len(studies) + 1) // 2
        figure = Figure(figsize=(12, 4 * rows), dpi=75, layout="constrained")
        for k, study in enumerate(studies):
            study.plot(ax := figure.add_subplot(rows, 2, k + 1))
            ticks = study.lines[0].x
            ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
            ax.set_xticks([], minor=True)
            print(study, flush=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path)


def main(settings=SETTINGS, most=4096, replicates=2, out=Path("out")):
    runs = [2**k for k in range(5, most.bit_length())]
    rates = [mf.studies.trajectory_rate(*each, runs, replicates) for each in settings]
    draw(rates, out / "theory_trajectories.png")

    gaps = [
        mf.studies.gap_bias(*each, runs=min(most, 1024), replicates=replicates)
        for each in settings[::2]
    ]
    draw(gaps, out / "gap_bias.png")

    constants = [
        mf.studies.coercivity(against=against, samples=4 * most, replicates=replicates)
        for against in ("particles", "basis")
    ]
    draw(constants, out / "coercivity.png")
    return max(study["rule"].mean[-1] for study in rates)


if __name__ == "__main__":
    main()
