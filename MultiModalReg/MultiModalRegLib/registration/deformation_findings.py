"""What a deformation's own figures say of it."""

from collections.abc import Iterator

from ..evaluation.verdict import Finding, Verdict
from .result import Deformation

_MOST_VOLUME_CHANGE = 5.0


def deformation_findings(deformation: Deformation, remedy: str = " Try a higher stiffness.") -> Iterator[Finding]:
    least, greatest = deformation.least_jacobian, deformation.greatest_jacobian
    if deformation.kept_share < 1:
        yield Verdict.CHECK, f"The deformation would have folded, so it was shrunk to {deformation.kept_share:.0%}."
    if deformation.smoothed:
        yield Verdict.CHECK, f"The deformation nearly folded in places, and was smoothed there.{remedy}"
    if least < 1 / _MOST_VOLUME_CHANGE or greatest > _MOST_VOLUME_CHANGE:
        yield Verdict.CHECK, f"The deformation changes some volumes implausibly.{remedy}"
    moves = f"Beyond the linear part, the deformation moves tissue by {deformation.mean_mm:.1f} mm on average"
    yield Verdict.GOOD, f"{moves}, and scales volumes by {least:.2f} to {greatest:.2f}."
