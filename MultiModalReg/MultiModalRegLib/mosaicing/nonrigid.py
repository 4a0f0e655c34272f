"""Bending the views of a mosaic, with the first at rest.

The mean of many views shows faint texture that speckle hides in any one. So the views are first bent roughly into one
shape, their mean is then registered to the first view, and at last each view is registered to the mean of the others.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..compute.progress import Progress
from ..deformation.bending import Wishes, bend
from ..deformation.evidence import evidence_of
from ..deformation.images import Images, Pyramid
from ..deformation.schedules import ULTRASOUND, Schedule
from ..deformation.splines import transform_of
from ..deformation.summary import Deformation
from ..evaluation.local_findings import deformation_findings, error_limit_mm, map_finding
from ..evaluation.uncertainty import Uncertainty, uncertainty_of
from ..evaluation.verdict import Finding, Verdict
from ..measures.convergence import Stage
from ..preparation.pyramid import Level
from ..preparation.scan import Scan
from ..preparation.ultrasound import without_shading
from ..transforms.deformable import DeformableTransform
from .compounding import compound_levels
from .options import MosaicOptions
from .overlaps import Ensemble
from .verdicts import THRESHOLDS, PairAgreement
from .views import FINE, View, coarser_levels

_METRIC = "lncc"
VIEWS = replace(
    ULTRASOUND,
    sign=1,
    window_voxels=12,
    misfit=1,
    strain=0.005,
    detail=0,
    bending=0.4,
    sliding=0,
    steps=20,
)
"""Pressure and breathing are smooth and move all tissue, so curvature is resisted and little else."""
ROUGH = replace(VIEWS, two_way=False, steps=12, finest_nodes=7)
"""Too coarse to follow the first view's speckle, which would otherwise pass into the mean of the others."""


@dataclass(frozen=True)
class StrainPrior:
    """As in a Wiener filter, a displacement is kept by the share of it that the rigid misfit shows to be real.

    So views that fit are not bent by noise. Strains are multiples of the most that a good rigid mosaic has.
    """

    speckle: float = 0.73
    """What speckle alone gives at most."""
    noise: float = 0.25
    """The error of a displacement, at which it is kept by half."""
    large: float = 1.0
    """From this much beyond speckle on, all of it is kept."""

    def kept_shares(self, strains: np.ndarray) -> np.ndarray:
        """For each view. If one has moved, the others have probably moved too. A strain is NaN if unknown."""
        if np.isnan(strains).all():
            return np.ones(len(strains))
        variances = np.nan_to_num(strains**2 - self.speckle**2).clip(0, 2 * self.large**2)
        variances = np.minimum((variances + variances.max()) / 2, self.large**2)
        return variances / (variances + self.noise**2 * (1 - variances / self.large**2))


PRIOR = StrainPrior()


@dataclass(frozen=True, eq=False)
class BentView:
    transform: DeformableTransform
    """From the mosaic's RAS to where the rigidly placed view shows that tissue."""
    summary: Deformation
    uncertainty: Uncertainty
    """Against the other views."""
    stage: Stage
    """That of the finest grid."""
    beyond_first_mm: float = 0.0
    """Beyond the first view nothing shows the tissue at rest, so it may be off by as much as any view was bent,
    and by the drift of its rigid pose."""


def bend_views(
    ensemble: Ensemble, poses: np.ndarray, rigid: PairAgreement, options: MosaicOptions, report: Progress
) -> dict[int, BentView]:
    """All views but the first. ``rigid`` is how they agree at these poses."""
    workspace, shares = ensemble.workspace, ensemble.shares(poses)
    order, kept = list(outward(shares)), PRIOR.kept_shares(rigid.view_strains_mm / rigid.fair_strain_mm)
    levels = [without_shading(workspace, view.levels[FINE]) for view in ensemble.views]
    shaped = {0: levels[0]}

    def fitted(view: int, schedule: Schedule, chosen: MosaicOptions | None, part: Progress) -> BentView:
        """The view against the others that are in shape; for the first view, the others against it."""
        others = [other for other in shaped if other != view and shares[view, other] > 0]
        with workspace.scope():
            between = np.linalg.inv(poses[others]) @ poses[view]
            mean = compound_levels(workspace, levels[view], [shaped[other] for other in others], between)
            source, target = (mean, levels[view]) if view else (levels[0], mean)
            pyramids = Pyramid(workspace, [source]), Pyramid(workspace, [target])
            images = Images(*pyramids, ensemble.resolutions_mm[FINE], ensemble.views[view].scan.size_mm)
            return _register(images, poses[view], schedule, float(kept[view]), chosen, part)

    if len(order) > 1:
        for number, view in enumerate(order):
            rough = fitted(view, ROUGH, None, report.part(0.3 * number / len(order), 0.3 * (number + 1) / len(order)))
            shaped[view] = _straightened(ensemble, levels[view], rough, poses[view])
        common = fitted(0, replace(VIEWS, two_way=False), None, report.part(0.3, 0.4))
        shaped |= {view: _straightened(ensemble, shaped[view], common, poses[view]) for view in order}
    bent, rest = {}, report.part(0.4, 1)
    for number, view in enumerate(order):
        bent[view] = fitted(view, VIEWS, options, rest.part(number / len(order), (number + 1) / len(order)))
        shaped[view] = _straightened(ensemble, levels[view], bent[view], poses[view])
    beyond_mm = max(each.summary.mean_mm for each in bent.values()) + np.nan_to_num(rigid.drifts_mm, posinf=0)
    return {view: replace(each, beyond_first_mm=float(beyond_mm[view])) for view, each in bent.items()}


def outward(shares: np.ndarray) -> Iterator[int]:
    """The views after the first. Each is the one that overlaps most with those before it."""
    waiting, totals = np.arange(len(shares)) > 0, shares[0].copy()
    while waiting.any():
        yield (view := int(np.where(waiting, totals, -1).argmax()))
        waiting[view] = False
        totals += shares[view]


def _register(
    images: Images,
    pose: np.ndarray,
    schedule: Schedule,
    kept_share: float,
    chosen: MosaicOptions | None,
    report: Progress,
) -> BentView:
    """``chosen`` holds the user's restraints. What they keep the result from following counts as uncertainty."""
    wishes = usual = Wishes(_METRIC)
    free = None
    if chosen is not None and (chosen.stiffness != 1 or chosen.node_spacing != "auto"):
        spacing_mm = None if chosen.node_spacing == "auto" else float(chosen.node_spacing)
        wishes = Wishes(_METRIC, chosen.stiffness, spacing_mm)
        free = bend(images, schedule, usual, Progress(cancel=report.cancel))
    found = bend(images, schedule, wishes, report)
    if kept_share < 1:
        for planes in (each.field.planes for each in (found, free) if each):
            images.workspace.write(planes, images.workspace.download(planes) * np.float32(kept_share))
    evidence = evidence_of(images, found.field, free or found, _METRIC, pose)
    transform, summary = transform_of(images.workspace, found, evidence, np.eye(4), np.empty((0, 3)))
    return BentView(transform, summary, uncertainty_of(evidence), found.stages[-1])


def _straightened(ensemble: Ensemble, level: Level, bent: BentView, pose: np.ndarray) -> Level:
    """A view's level with the bending taken out, on its own grid."""
    return compound_levels(ensemble.workspace, level, [level], [np.linalg.inv(pose) @ bent.transform @ pose])


def at_rest(ensemble: Ensemble, poses: np.ndarray, bent: dict[int, BentView]) -> Ensemble:
    """The views as the bent mosaic shows them."""
    views = list(ensemble.views)
    for number, each in bent.items():
        finest = _straightened(ensemble, views[number].levels[FINE], each, poses[number])
        levels = coarser_levels(ensemble.workspace, finest, ensemble.resolutions_mm)
        shaped = View(ensemble.workspace, views[number].footprint, levels, ensemble.resolutions_mm)
        views[number] = shaped if shaped.usable else views[number]
    return replace(ensemble, views=views)


def against_rest(bent: BentView, first: View, pose: np.ndarray) -> Uncertainty:
    """A view's uncertainty against the tissue at rest. ``pose`` is that of the first view."""
    uncertainty, bounds = bent.uncertainty, bent.uncertainty.bounds
    ijk = np.vstack([np.indices(bounds.array.shape).reshape(3, -1)[::-1], np.ones(bounds.array.size)])
    seen = first.footprint.depths(ijk.astype(np.float32), np.linalg.inv(pose) @ bounds.ijk_to_ras) > 0
    seen = seen.reshape(bounds.array.shape)
    wider = replace(bounds, array=bounds.array + np.where(seen, 0, bent.beyond_first_mm).astype(np.float32))
    held = uncertainty.tissue & seen
    return replace(uncertainty, bounds=wider, tissue=held if held.any() else uncertainty.tissue)


def bending_findings(agreement: PairAgreement, bent: dict[int, BentView], view: int, scan: Scan) -> Iterator[Finding]:
    """As for a pair of scans, and whether the first view holds this one's shape."""
    own, share = bent[view], agreement.overlaps[(agreement.pairs == (0, view)).all(axis=1)].sum()
    moved = any(each.summary.mean_mm > agreement.fair_strain_mm for each in bent.values())
    if moved and share < THRESHOLDS.large_overlap:
        off = f"{own.beyond_first_mm:.1f} mm off"
        yield Verdict.CHECK, f"The first view sees little of it, so its shape at rest may be {off}."
    limit_mm = error_limit_mm(scan.size_mm, scan.spacing_mm, same_subject=True)
    yield map_finding(own.uncertainty, limit_mm, "Look at the mosaic there.")
    yield from deformation_findings(own.summary)
