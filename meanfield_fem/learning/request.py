"""What a user asks `learn` for, checked."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from .. import inverse, parallel
from ..core import checks
from ..core.bases import Basis
from ..core.equations import NormalEquations
from ..core.errors import InputError
from ..core.exploration import Exploration
from ..core.library import Library
from ..core.terms import Logistic, Polynomial, Potential
from ..core.types import Array, Progress
from ..journal import Store, checked


@dataclass(frozen=True)
class Request:
    """The experiments, each one's viscosity (None if it is to be estimated), and the options."""

    experiments: list[Any]
    viscosities: list[float | None]
    comm: parallel.Comm
    progress: Progress

    basis: Basis | None = None
    regularizer: Any = None
    kernel: Any = None
    """A `Parametric` form for φ."""
    growth: bool | Logistic | None = None
    """True to fit logistic growth, or the growth that is known."""
    potential: Any = None
    """The known V(x), a dict of shapes whose coefficients are fitted, or True for a polynomial."""
    checkpoint: Store | None = None
    """Where a fit through the solver saves its steps. Other fits save nothing."""

    def __post_init__(self) -> None:
        checked(self.checkpoint)
        if not isinstance(self.basis, Basis | None):
            raise InputError(
                f"basis is a {type(self.basis).__name__}. Use mf.BSplines(reach, size), or "
                "mf.Functions([...], reach) for functions of your own."
            )
        if not isinstance(self.growth, bool | Logistic | None):
            raise InputError(
                "growth must be True, to fit it, or a known mf.Logistic(rate, capacity)."
            )
        if isinstance(self.potential, dict) and {"nu", "rate", "crowding"} & self.potential.keys():
            raise InputError('"nu", "rate" and "crowding" are taken. Rename that shape.')
        shapes = self.potential.values() if isinstance(self.potential, dict) else [self.potential]
        if not (isinstance(self.potential, bool | None) or all(map(callable, shapes))):
            raise InputError("potential must be a function of x[3, n], a dict of them, or True.")
        if not isinstance(self.kernel, inverse.Parametric | None):
            raise InputError("kernel must be a form to fit: mf.Parametric(function, start).")
        if self.kernel is not None and self.regularizer is not None:
            raise InputError("A parametric kernel needs no regularizer. Give only one of the two.")

    @property
    def nu(self) -> float | None:
        """The viscosity that all experiments are known to share."""
        return self.viscosities[0] if len(set(self.viscosities)) == 1 else None

    @property
    def automatic(self) -> bool:
        """Are both the basis and the prior left to the data?"""
        return self.basis is None and self.regularizer is None and self.kernel is None

    @property
    def direct_applies(self) -> bool:
        """Can a loss that does not simulate take these data and terms?"""
        masked = any(getattr(experiment, "masked", False) for experiment in self.experiments)
        return not (masked or self.growth or self.potential)

    def solve(self, equations: NormalEquations) -> inverse.Estimate:
        """Solve on one rank, and give the estimate to all. Collective."""
        regularizer = self.kernel or self.regularizer
        if regularizer is None and isinstance(self.basis, Library):
            regularizer = inverse.Sparse()

        def with_bases(estimate: inverse.Estimate, bases: list[Any]) -> inverse.Estimate:
            pairs = zip(estimate.curves, bases, strict=True)
            return replace(estimate, curves=tuple(replace(c, basis=b) for c, b in pairs))

        # The bases stay behind, since a user's own functions could not travel.
        bases = [unknown.basis for unknown in equations.unknowns]
        bare = parallel.on_root(
            self.comm,
            lambda: with_bases(inverse.solve(equations, regularizer), [None] * len(bases)),
        )
        return with_bases(bare, bases)

    def choose_basis(self, splines: Basis, exploration: Exploration) -> Basis:
        """Return the user's basis, a library to select from, or else the `splines`."""
        if self.basis is None and isinstance(self.regularizer, inverse.Sparse):
            return Library.default(exploration)
        return self.basis or splines

    def potential_terms(
        self, box: Array, periodic: tuple[bool, ...]
    ) -> Potential | dict[str, Potential] | None:
        """Return the known potential, or by name the shapes whose coefficients are to be fitted."""
        if self.potential is not True:
            return self.potential or None
        if any(periodic):
            raise InputError("A polynomial is not periodic. Give potential= a dict of shapes.")
        return dict(Polynomial.monomials(box.mean(axis=0), 4 if len(periodic) == 1 else 2))


@dataclass(frozen=True)
class Call:
    """The arguments of `learn` as they were given."""

    experiments: list[Any]
    nu: float | None
    comm: parallel.Comm | None
    progress: Progress
    options: dict[str, Any]

    def request(self, others: Sequence[str] = ()) -> Request:
        """Check them. An option that is no field of `Request`, nor among `others`, is an error."""
        own = [field.name for field in fields(Request)[4:]]
        for name in self.options:
            checks.choice("The option", name, [*own, *others])
        stated = [getattr(experiment, "nu", None) for experiment in self.experiments]
        if self.nu is not None:
            stated = [checks.number("nu", self.nu)] * len(stated)
        if None in stated and set(stated) != {None}:
            raise InputError(
                f"Experiment {stated.index(None) + 1} states no viscosity, but others do. Give nu."
            )
        mesh = getattr(self.experiments[0], "mesh", None)
        comm = mesh.comm if mesh else parallel.world(self.comm)
        options = {name: value for name, value in self.options.items() if name in own}
        return Request(self.experiments, stated, comm, self.progress, **options)
