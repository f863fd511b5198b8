"""The forward problem: ∂ₜu = νΔu + ∇·[u (K∗u + ∇V)] + growth, with no flux through walls."""

from collections.abc import Iterator, Mapping
from math import comb
from os import PathLike
from typing import Any

import dolfinx
import numpy as np
from numpy.typing import ArrayLike

from ..core.checks import increasing, integer, kernel_values, number
from ..core.errors import InputError, SolverError
from ..core.limits import require_memory
from ..core.quadrature import lagrange
from ..core.terms import Logistic, Potential
from ..core.types import Array, Kernel, Progress, silent
from ..journal import Inputs, Journal, Store, keeping
from ..parallel import one_blas_thread, together, total
from .blowup import BlowUp
from .density import MeshDensity
from .domain import Domain, Periodic, largest
from .galerkin import Galerkin
from .initial import Initial, sample
from .positivity import Positivity
from .run import Memory, Run, cell_digest
from .stepper import Stepper
from .viscosity import Viscosity

RIPPLE = 1e-3  # of the peak: shallower dips are lifted in the snapshots, but left in the steps
# A step need not be far more accurate than the mesh. Its error may be these fractions of the
# height of an unresolved front, and of the latest lift.
FRONT_ERROR, LIFT_ERROR = 3e-3, 0.2
EXTREME = 1e120  # norms square the density


class ForwardSolver:
    """Lagrange elements of any `degree`, with steps whose local error is `rtol` × the peak of u.

    `periodic` is one flag, or one for each axis of a box. The kernel is cut at `reach`, which by
    default is half the shortest period, or nowhere between walls. `positive=False` gives the plain
    Galerkin solution, with its ripples. `potential` is V(x), with x[3, n], and `growth` a
    `Logistic`. Building and solving are collective over the mesh's ranks.
    """

    def __init__(
        self,
        mesh: dolfinx.mesh.Mesh,
        kernel: Kernel,
        nu: float,
        degree: int = 2,
        rtol: float = 1e-6,
        *,
        periodic: Periodic = False,
        reach: float | None = None,
        petsc_options: Mapping[str, Any] | None = None,
        positive: bool = True,
        potential: Potential | None = None,
        growth: Logistic | None = None,
    ) -> None:
        self.nu, self.rtol = number("nu", nu), number("rtol", rtol, positive=True)
        if not 1e-13 <= self.rtol < 1:
            raise InputError(f"rtol must be from 1e-13 to below 1, but is {rtol}.")
        self.mesh, self.kernel, self.reach, self.positive = mesh, kernel, reach, positive
        if not isinstance(growth, Logistic | None):
            raise InputError(f"growth is {growth!r}. Pass mf.Logistic(rate, capacity).")
        self.potential, self.growth = potential, None if growth == Logistic(0) else growth
        self.petsc_options = dict(petsc_options or {})
        degree = integer("degree", degree, 1)
        domain = Domain(mesh, periodic)
        # Several matrices of each cell's nodes by its nodes, and the quadrature points' stencils.
        cells, dim = total(domain.cells, mesh.comm), domain.dim
        nodes = comb(degree + dim, dim) if domain.simplex else (degree + 1) ** dim
        require_memory(
            cells / mesh.comm.size * (60.0 * nodes**2 + 100 * (degree + 2) ** dim),
            f"Degree {degree} on {cells:,} cells",
            "Lower the degree, coarsen the mesh, or use more nodes.",
        )
        with one_blas_thread():
            self.galerkin = Galerkin(domain, degree, kernel, reach, potential)
            self._positivity = Positivity(self.galerkin)
            self._viscosity = Viscosity(self.galerkin, self.nu)
        self.space = self.galerkin.space

    def solve(
        self,
        initial: Initial,
        times: ArrayLike,
        progress: Progress = silent,
        *,
        checkpoint: Store | None = None,
        scratch: str | PathLike[str] | None = None,
    ) -> MeshDensity:
        """Return the density at `times`, given `initial(x)`, with x[3, n], at the first of them.

        A blow-up or a failed step raises SolverError, whose `partial` has the snapshots until then.
        With a `Checkpoint`, the same call takes up a solve that was killed, on any number of ranks.
        With a folder for `scratch`, the snapshots are kept on its disk rather than in memory.
        """
        with together(self.mesh.comm):
            times = increasing("times", times)
            if not isinstance(scratch, str | PathLike | None):
                raise InputError(f"scratch is {scratch!r}. Pass the path of a folder.")
        run = Run(self.galerkin, times.size, scratch)
        with one_blas_thread():
            first = self._positivity.fit(*sample(initial, self.galerkin))
            with keeping(checkpoint, lambda: self._inputs(first, times), self.mesh.comm) as journal:
                self._run(run, first, times, progress, journal)
        return self._density(run, times)

    def _run(
        self, run: Run, first: Array, times: Array, progress: Progress, journal: Journal
    ) -> None:
        """Fill in the snapshots of `run`, from where the journal left off."""
        elapsed = times - times[0]
        run.restore(journal)

        # The steps ignore the times asked for. A cubic through four of them gives a snapshot.
        def record(until: float) -> None:
            stop = int(np.searchsorted(elapsed, until, side="right"))
            if stop > run.done:
                known, states = map(np.array, zip(*run.recent, strict=True))
                for weights in lagrange(known[None], elapsed[run.done : stop]):
                    run.add(self._snapshot(weights @ states))

        try:
            for reached, state in self._steps(first, elapsed[-1], run):
                run.recent.append((reached, state))
                if len(run.recent) == 4:
                    record(run.recent[-2][0])
                progress("solving", reached / elapsed[-1] if reached else 0.0)
                if run.memory:
                    journal.offer(run.work)
        except SolverError as error:
            record(reached := run.recent[-1][0])
            raise SolverError(
                f"The solver stopped at t = {times[0] + reached:.6g}: {error}.",
                self._density(run, times),
            ) from None
        record(np.inf)

    def _inputs(self, first: Array, times: Array) -> Inputs:
        """Return what tells this solve from any other, on any number of ranks."""
        galerkin, domain = self.galerkin, self.galerkin.domain
        fractions = np.r_[np.geomspace(1e-6, 1e-3, 16), np.linspace(1e-3, 1, 4096)]
        with together(domain.comm):
            phi = kernel_values(
                self.kernel, (domain.reach(self.reach) or domain.diameter) * fractions
            )
        external = np.broadcast_to(galerkin.external, galerkin.quadrature.points.T.shape)
        return {
            "mesh": cell_digest(galerkin, galerkin.quadrature.points.T),
            "degree": galerkin.element.degree,
            "periodic": domain.periodic,
            "initial state": cell_digest(galerkin, galerkin.values(first[:, None])),
            "kernel": phi * fractions,
            "potential": cell_digest(galerkin, external),
            "times": times,
            **{
                name: getattr(self, name)
                for name in ("nu", "rtol", "reach", "positive", "growth", "petsc_options")
            },
        }

    def _steps(self, u: Array, duration: float, run: Run) -> Iterator[tuple[float, Array]]:
        """Yield the time since the start, and the state, at first and after each step.

        A `run` that has taken steps goes on after them.
        """
        galerkin, comm = self.galerkin, self.mesh.comm
        mass, peak = total(galerkin.volumes @ u, comm), largest(u, comm)
        t, front, (u, lift) = 0.0, 0.0, self._lifted(u, peak)
        if not run.memory:
            yield t, u
        if duration == 0 or peak == 0:
            return
        extra = None
        growth = self.growth or Logistic(0)
        blow_up = BlowUp(galerkin, self.nu, mass, peak, growth.crowding)
        forces = galerkin.forces(galerkin.values(u[:, None]))[0]
        spacing = galerkin.domain.typical_width() / galerkin.element.degree
        speed, width = largest(np.abs(forces), comm), abs(mass / peak) ** (1 / galerkin.domain.dim)
        timescale = 1 / (speed / width + self.nu / width**2 + self.rtol / duration)
        rate = speed / spacing + self.nu / spacing**2 + 10 / duration
        rate += abs(growth.rate) + abs(growth.crowding) * peak
        with Stepper(
            galerkin,
            self._viscosity,
            self.rtol,
            duration,
            timescale,
            self.petsc_options,
            self.growth,
        ) as stepper:
            stepper.start(u, self.rtol ** (1 / 3) / rate)
            if run.memory:
                clock, mass, peak, lift, blow_up.shrunk, forces, extra = run.memory
                (t, u), front = run.recent[-1], extra.front if extra else 0.0
                stepper.resume(clock)
            while t < duration * (1 - 1e-14):
                rough = lift > 0 or front > 0
                extra = self._viscosity.needed(u, forces, rough, extra) if self.positive else None
                front = extra.front if extra else 0.0
                tolerance = max(self.rtol * peak, FRONT_ERROR * front, LIFT_ERROR * lift)
                before, (t, u) = t, stepper.step(u, tolerance, extra)
                forces, now = stepper.forces, total(galerkin.volumes @ u, comm)
                if not now > 0 or t - before < 1e-13 * t:
                    raise SolverError("its steps shrank to nothing, as they do at a blow-up")
                if self.growth:
                    mass = now
                u *= mass / now  # an iterative solver conserves mass only to its tolerance
                peak = largest(u, comm)
                if self.growth and not 1 / EXTREME < peak < EXTREME:
                    raise SolverError(
                        f"growth has taken the peak to {peak:.3g}, near the limit of floating "
                        "point. Check the rate and the capacity, or stop sooner"
                    )
                if cause := blow_up.diagnose(u, mass, peak, t - before):
                    raise SolverError(cause)
                u, lift = self._lifted(u, peak)
                run.memory = Memory(stepper.clock, mass, peak, lift, blow_up.shrunk, forces, extra)
                yield t, u

    def _lifted(self, u: Array, peak: float) -> tuple[Array, float]:
        """Return the state without its deep dips, and the largest change that this took."""
        lifted = self._positivity.lift(u, RIPPLE * peak) if self.positive else u
        return lifted, 0.0 if lifted is u else largest(np.abs(lifted - u), self.mesh.comm)

    def _snapshot(self, u: Array) -> Array:
        """Return the local dofs [1, dof] of a state, with its last dips lifted."""
        if self.positive:
            depth = min(max(self.rtol, 1e-8), RIPPLE) / 2
            u = self._positivity.lift(u, depth * largest(u, self.mesh.comm))
        return self.galerkin.unknowns.dofs(u[:, None])

    def _density(self, run: Run, times: Array) -> MeshDensity:
        periodic = self.galerkin.domain.periodic
        return MeshDensity(
            self.space,
            run.u,
            times[: run.done],
            self.nu,
            periodic,
            kernel=self.kernel,
            reach=self.reach,
            potential=self.potential,
        )
