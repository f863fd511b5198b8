"""Adaptive steps of the Galerkin equations by PETSc's TS."""

from bisect import bisect
from collections.abc import Mapping
from itertools import count
from typing import Any, Self

import numpy as np
from petsc4py import PETSc

from ..core.checks import choice
from ..core.errors import InputError, SolverError
from ..core.terms import Logistic
from ..core.types import Array
from .domain import largest
from .galerkin import Galerkin
from .viscosity import Dissipation, Viscosity

# The other types ignore a mass matrix, or need the exact Jacobian.
TYPES = ("rosw", "bdf", "beuler", "cn", "theta")
SLOW = 80  # Krylov iterations, beyond which multigrid pays for its set-up
STIFF = (4, 64)  # ν dt over the nodes' squared spacing, from which further levels of fill pay
STALE = 0.1  # a step this much longer or shorter needs a new preconditioner
GROWTH = 0.25  # the most e-foldings of growth in one step
_FAMILIES = ("ts_", "snes_", "ksp_", "pc_", "sub_", "mat_", "mg_", "redundant_")
_LAG, _ONCE = "snes_lag_preconditioner", -2  # PETSc then makes the first one, and no other
_instances = count()


class Stepper:
    """A run of that `duration`, as a context that frees PETSc's objects. Collective.

    The Jacobian holds K∗u fixed, and so is sparse. The default scheme, a Rosenbrock-W method,
    keeps its third order with any Jacobian. `timescale` is that of u's change at first.
    """

    def __init__(
        self,
        galerkin: Galerkin,
        viscosity: Viscosity,
        rtol: float,
        duration: float,
        timescale: float,
        options: Mapping[str, Any],
        growth: Logistic | None = None,
    ) -> None:
        self._growth, self._duration = growth, duration
        self._galerkin, self._viscosity, self._nu = galerkin, viscosity, viscosity.nu
        chosen = {k: v for k, v in PETSc.Options().getAll().items() if k.startswith(_FAMILIES)}
        chosen |= {key.lstrip("-"): value for key, value in options.items()}
        choice("ts_type", chosen.get("ts_type", "rosw"), TYPES)
        self._adaptable = not {"pc_type", "ksp_type"} & chosen.keys()
        self._options = _defaults(rtol)
        if self._adaptable:
            # Steps grow as u settles, and even the shortest run takes a few.
            step = min(rtol ** (1 / 3) * max(timescale, 2 * duration), duration / 4)
            self._options |= _linear_solver(galerkin, self._nu * step)
        self._options |= chosen
        self._multigrid, self._lagging = False, self._options.get(_LAG) == _ONCE
        self._shift = self._iterations = 0.0  # of the first step with this preconditioner
        self._prefix = f"meanfield{next(_instances)}_"
        self._extra: Dissipation | None = None
        # These are kept, and overwritten, since fresh pages are slow.
        self._cells: Array | None = None  # the Jacobian's
        self._values = np.empty((1, galerkin.quadrature.weights.size))
        self.forces = np.empty((galerkin.domain.dim, self._values.size))
        """K∗u + ∇V [dim, point] at the latest stage."""

    def __enter__(self) -> Self:
        rule = self._galerkin.quadrature
        self._mass = self._galerkin.matrix(rule.mass)
        self._diffusion = self._mass.duplicate()
        self._diffusion.setValuesCOO(rule.stiffness.ravel())
        self._diffusion.scale(self._nu)
        self._jacobian = self._mass.duplicate(copy=True)
        self._state, self._residual = self._mass.createVecs()
        self._ts = PETSc.TS().create(self._galerkin.domain.comm)
        for key, value in self._options.items():
            PETSc.Options(self._prefix).setValue(key, value)
        return self

    def __exit__(self, *_: object) -> None:
        for key in self._options:
            PETSc.Options(self._prefix).delValue(key)
        matrices = self._mass, self._diffusion, self._jacobian
        for thing in (self._ts, self._state, self._residual, *matrices):
            thing.destroy()

    def start(self, u: Array, step: float) -> None:
        """Begin at time 0 with u[unknown], and with a first trial of `step`."""
        ts = self._ts
        ts.setOptionsPrefix(self._prefix)
        ts.setIFunction(self._fill_residual, self._residual)
        ts.setIJacobian(self._fill_jacobian, self._jacobian)
        ts.setMaxTime(self._duration)
        ts.setTimeStep(step)
        ts.setStepLimits(1e-14 * step, self._duration)
        ts.setExactFinalTime(PETSc.TS.ExactFinalTime.MATCHSTEP)
        ts.setErrorIfStepFails(False)
        self._state.array[:] = u
        try:
            ts.setFromOptions()
            ts.setSolution(self._state)
            ts.setUp()
        except PETSc.Error as error:
            raise InputError(f"PETSc rejects its options: {_cause(error)}") from None

    @property
    def clock(self) -> list[Any]:
        """The time, the next step, the steps taken, and whether multigrid has taken over."""
        ts = self._ts
        return [ts.getTime(), ts.getTimeStep(), ts.getStepNumber(), self._multigrid]

    def resume(self, clock: list[Any]) -> None:
        """After `start`, go on from another run's `clock`."""
        time, step, number, multigrid = clock
        self._ts.setTime(time)
        self._ts.setTimeStep(step)
        self._ts.setStepNumber(number)
        if multigrid:
            self._use_multigrid()

    def step(self, u: Array, tolerance: float, extra: Dissipation | None) -> tuple[float, Array]:
        """Step on from u[unknown], with a local error of `tolerance`. Return the time and state."""
        ts = self._ts
        self._state.array[:] = u
        if extra or self._extra:
            nu = (self._nu + extra.viscosity)[:, None, None] if extra else self._nu
            self._diffusion.setValuesCOO((nu * self._galerkin.quadrature.stiffness).ravel())
        self._extra = extra
        if not {"ts_atol", "ts_rtol"} & self._options.keys():
            ts.setTolerances(rtol=0.0, atol=tolerance)
        if self._growth:
            # The error control overlooks a seed far below the peak, and a long step would damp it.
            fastest = largest(self._growth.slope(u), self._galerkin.domain.comm)
            if fastest * ts.getTimeStep() > GROWTH:
                ts.setTimeStep(GROWTH / fastest)
        if ts.getStepNumber() >= ts.getMaxSteps():
            raise SolverError(f"it took all of its {ts.getMaxSteps()} steps. Raise ts_max_steps")
        try:
            ts.monitor(ts.getStepNumber(), ts.getTime(), self._state)
            ts.step()
        except PETSc.Error as error:
            raise SolverError(f"PETSc failed: {_cause(error)}") from None
        if (reason := ts.getConvergedReason()) < 0:
            names = {
                code: name
                for name, code in vars(PETSc.TS.ConvergedReason).items()
                if code == reason
            }
            raise SolverError(
                f"no step was accepted (PETSc: {names[reason]}). Check the kernel's scale, "
                "rtol and the PETSc options"
            )
        if self._adaptable and ts.snes.ksp.getIterationNumber() > SLOW:
            self._use_multigrid()
        return ts.getTime(), self._state.array_r.copy()

    def _use_multigrid(self) -> None:
        self._ts.snes.ksp.getPC().setType("hypre")
        self._adaptable, self._multigrid = False, True

    def _fill_residual(
        self, ts: PETSc.TS, t: float, u: PETSc.Vec, rate: PETSc.Vec, out: PETSc.Vec
    ) -> None:
        values = self._galerkin.values(u.array_r[:, None], self._values)
        drift = self._galerkin.drift(values, self.forces)
        if self._growth:
            drift -= self._galerkin.test_values(self._growth(values))
        out.array_w[:] = drift[:, 0]
        if self._extra:
            out.array_w[:] += self._viscosity.damp(u.array_r, self._extra.damping)
        self._mass.multAdd(rate, out, out)
        self._diffusion.multAdd(u, out, out)

    def _fill_jacobian(
        self, ts: PETSc.TS, t: float, u: PETSc.Vec, rate: PETSc.Vec, shift: float, *_: PETSc.Mat
    ) -> None:
        # The drift of the latest stage is near enough, and saves a convolution.
        rule = self._galerkin.quadrature
        cells = self._cells = rule.transport(self.forces, self._cells)
        if self._extra:  # a plain viscosity bounds the damping, and has the same pattern as M
            cells += self._extra.damping[:, None, None] * rule.stiffness
        if self._growth:  # linearised about each cell's mean density
            means = self._galerkin.unknowns.cells(u.array_r[:, None])[0].mean(axis=1)
            cells -= self._growth.slope(means)[:, None, None] * rule.mass
        self._jacobian.setValuesCOO(cells.ravel())
        same = PETSc.Mat.Structure.SAME_NONZERO_PATTERN
        self._jacobian.axpy(1.0, self._diffusion, same)
        self._jacobian.axpy(shift, self._mass, same)
        if self._lagging:
            self._renew_if_stale(ts.snes.ksp, shift)

    def _renew_if_stale(self, ksp: PETSc.KSP, shift: float) -> None:
        """Keep the preconditioner while it serves: a new one costs about ten iterations."""
        iterations = ksp.getIterationNumber()
        self._iterations = self._iterations or iterations
        if abs(shift - self._shift) > STALE * shift or iterations > self._iterations + 1:
            if self._shift:
                ksp.pc.setReusePreconditioner(False)
                ksp.pc.setUp()
            self._shift, self._iterations = shift, 0


def _defaults(rtol: float) -> dict[str, Any]:
    """Return the options that PETSc's global ones, and then the user's, override."""
    return {
        "ts_type": "rosw",
        "ts_adapt_type": "basic",
        "ts_adapt_wnormtype": "infinity",
        "ts_max_steps": 10**6,
        "ts_max_step_rejections": 40,
        "ts_max_snes_failures": 40,
        # A step changes u by about the cube root of rtol, so this costs a hundredth of rtol.
        "ksp_rtol": min(rtol ** (2 / 3) / 100, 1e-5),
    }


def _linear_solver(galerkin: Galerkin, diffused: float) -> dict[str, Any]:
    """Return the options of the linear solver, for steps of ν dt ≈ `diffused`. Collective."""
    domain, degree = galerkin.domain, galerkin.element.degree
    serial = domain.comm.size == 1
    if domain.dim == 1:
        return {"ksp_type": "preonly", "pc_type": "lu" if serial else "redundant"}
    # While steps are short, M dominates and a few iterations do. A banded order saves a third of
    # them. In 2D, fill and overlap are cheap, and pay the more the further a step diffuses.
    stiffness = (degree <= 3) * diffused / (domain.typical_width() / degree) ** 2
    fill = (domain.dim == 2) * (1 + bisect(STIFF, stiffness))
    factor, overlap = "pc_factor_" if serial else "sub_pc_factor_", max(1, 2 * fill)
    options: dict[str, Any]
    options = {"pc_type": "ilu"} if serial else {"pc_type": "asm", "pc_asm_overlap": overlap}
    return options | {
        "ksp_type": "gmres",
        _LAG: _ONCE,
        f"{factor}mat_ordering_type": "rcm",
        f"{factor}levels": fill,
    }


def _cause(error: PETSc.Error) -> str:
    """Return PETSc's message without its call stack."""
    return " ".join(line.partition("] ")[2] for line in str(error).splitlines()[-2:]).rstrip(".")
