"""Whether a fit can be trusted: does it reproduce the data, and do the data determine it?"""

from dataclasses import dataclass

from ..inverse import Estimate

VAGUE = 0.5  # a relative uncertainty in φ, beyond which φ counts as undetermined
VAGUE_NU = 0.25


@dataclass(frozen=True)
class Agreement:
    """How well a model explains its data, as a clause of the verdict."""

    holds: bool
    clause: str


def judge(
    agreement: Agreement, estimate: Estimate, negligible: float = 0.0, moving: bool = True
) -> tuple[bool, str]:
    """Return `trusted` and the verdict. Kernels of L²(ρ) size under `negligible` hardly act.

    Data that are not `moving` fix only the ratio of φ to ν.
    """
    if not agreement.holds:
        return False, f"Not trusted: {agreement.clause}."
    curve = estimate.kernel
    size = f"{curve.uncertainty:.0%} of" if curve.uncertainty < 1 else "larger than"
    if (nu := estimate.scalars.get("nu")) is not None and not (
        moving and estimate.standard_errors["nu"] < VAGUE_NU * nu
    ):
        cause = (
            f"ν is {nu:.2g} ± {estimate.standard_errors['nu']:.2g}, and the uncertainty of φ in "
            f"L²(ρ) is {size} φ itself"
            if moving
            else "They barely change"
        )
        return False, (
            f"Not trusted: {agreement.clause}, but the data do not determine ν and φ together. "
            f"{cause}. Give nu, or add snapshots from further from a steady state."
        )
    if curve.uncertainty > VAGUE:
        bound = curve.norm * (1 + 2 * curve.uncertainty)
        if bound < negligible:
            return True, (
                f"Trusted: {agreement.clause}, and the data show no interaction: φ is below "
                f"{bound:.2g} in L²(ρ), and its band contains 0."
            )
        return False, (
            f"Not trusted: {agreement.clause}, but the data do not determine φ. Its uncertainty "
            f"in L²(ρ) is {size} φ itself, which is below {bound:.2g} there. Add data, or other "
            "initial states."
        )
    span = curve.identifiable_range
    where = ", from r = {:.3g} to {:.3g}".format(*span) if span else ""
    return True, (
        f"Trusted: {agreement.clause}, and the data determine φ to about "
        f"{percent(curve.uncertainty)} in L²(ρ){where}."
    )


def within_noise(excess: float, count: float) -> bool:
    """Could chance give `count` residuals whose variance is `excess` times the noise's?"""
    return bool(excess <= 1.2 + 4 * (2 / count) ** 0.5)


def percent(fraction: float) -> str:
    """Return a percentage with two significant digits."""
    return f"{float(f'{100 * fraction:.2g}'):g}%" if fraction > 1e-5 else "0.001%"
