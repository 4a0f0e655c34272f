"""What ``mosaic`` returns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..compute.progress import CancelCallback, Progress, ProgressCallback
from ..deformation.summary import Deformation
from ..errors import InputError
from ..evaluation.uncertainty import Uncertainty
from ..evaluation.verdict import Finding, Verdict, judge
from ..geometry.volume import Volume
from ..measures.convergence import Stage
from ..preparation.ultrasound import Footprint
from ..transforms.deformable import DeformableTransform
from ..transforms.linear import LinearTransform
from .compounding import compound
from .options import MosaicOptions

NO_ORIGIN = "No beam origin was found, so the skin crop, shadow detection and incidence angles are left out"
ViewTransform = LinearTransform | DeformableTransform


@dataclass(frozen=True, eq=False)
class ViewResult:
    name: str
    transform: ViewTransform
    """Maps the mosaic's RAS to the view's. For a view that is not placed, it is the one that was given."""
    initial: LinearTransform
    """The transform that was given; the identity where the header gave the start."""
    placed: bool
    """Whether the view is part of the mosaic."""
    verdict: Verdict
    reasons: tuple[str, ...]
    motion_mm: float
    """How far the view's centre moved from its given pose."""
    motion_degrees: float
    beam_origin: np.ndarray | None
    """In the view's own RAS, if one was found."""
    deformation: Deformation | None = None
    """By how much it was bent; None if it was not."""
    uncertainty: Uncertainty | None = field(default=None, repr=False)
    """If it was bent: for points of the mosaic, a distance in mm that 9 of its errors in 10 stay under."""

    @property
    def bending_mm(self) -> float:
        """How far the bending moves its tissue, on average."""
        return 0.0 if self.deformation is None else self.deformation.mean_mm

    @property
    def uncertainty_mm(self) -> float:
        """The median over the tissue that the first view sees too, or else over all; NaN if it was not bent."""
        return math.nan if self.uncertainty is None else self.uncertainty.median_mm


@dataclass(frozen=True)
class PairResult:
    """Two views that overlap in the mosaic, by their places in the list of views."""

    first: int
    second: int
    overlap: float
    """The share of the smaller one that both see clearly."""
    correlation: float
    """The local correlation there, from 0 to 1."""
    residual_mm: float
    """How far the two would move against each other if they were aligned alone."""
    strain_mm: float
    """How much farther if they could also stretch and shear. It is large where the tissue has moved between them."""


@dataclass(frozen=True, eq=False)
class Mosaic:
    views: tuple[ViewResult, ...]
    pairs: tuple[PairResult, ...]
    device: str
    device_reason: str
    seconds: float
    options: MosaicOptions
    convergence: tuple[Stage, ...] = field(repr=False)
    footprints: Sequence[Footprint] = field(repr=False)

    @property
    def transforms(self) -> tuple[ViewTransform, ...]:
        """One for each view: from the mosaic's RAS to that view's."""
        return tuple(view.transform for view in self.views)

    @property
    def verdicts(self) -> tuple[Verdict, ...]:
        return tuple(view.verdict for view in self.views)

    @property
    def verdict(self) -> Verdict:
        """The gravest of the views' verdicts."""
        return judge(self._findings())[0]

    @property
    def reasons(self) -> tuple[str, ...]:
        """A sentence for each view that is not good, the gravest first; then a summary."""
        return tuple(judge(self._findings())[1])

    def _findings(self) -> list[Finding]:
        doubtful = [view for view in self.views if view.verdict != Verdict.GOOD]
        findings: list[Finding] = [(view.verdict, f"{view.name}: {view.reasons[0]}") for view in doubtful]
        count = len(self.views)
        findings.append((Verdict.GOOD, f"{count - len(doubtful)} of {count} views agree with their neighbours."))
        if blind := [view.name for view in self.views if view.beam_origin is None]:
            findings.append((Verdict.GOOD, f"{NO_ORIGIN}: {'all views' if len(blind) == count else ', '.join(blind)}."))
        return findings

    def compound(
        self,
        blend: str | None = None,
        *,
        spacing: str | float | None = None,
        progress: ProgressCallback | None = None,
        cancel: CancelCallback | None = None,
    ) -> Volume:
        """The placed views as one volume of their own pixel type. ``None`` takes the option that ``mosaic`` got."""
        options = replace(self.options, blend=self.options.blend if blend is None else blend)
        return self._compound(options.blend, spacing, Progress(progress, cancel))

    def coverage(self, *, spacing: str | float | None = None) -> Volume:
        """On the grid of ``compound``, the number of views that have measured each voxel."""
        return self._compound("coverage", spacing, Progress())

    def _compound(self, blend: str, spacing: str | float | None, report: Progress) -> Volume:
        options = self.options if spacing is None else replace(self.options, spacing=spacing)
        placed = [index for index, view in enumerate(self.views) if view.placed]
        if not placed:
            raise InputError("No two views overlap, so there is no mosaic to compound.")
        transforms = [self.views[index].transform for index in placed]
        footprints = [self.footprints[index] for index in placed]
        return compound(footprints, transforms, blend, options.spacing, options.device, report)
