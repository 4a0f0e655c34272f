"""The linear stages: search, choice and refinement."""

from dataclasses import dataclass, replace

import numpy as np

from ..compute.progress import Progress
from ..measures.measures import Measure, Parzen
from .contest import Outcome, contest
from .metric_choice import automatic_metric, judging_measure, mi_may_be_better, refining_measure, searching_measure
from .prior import Prior
from .refinement import refine
from .result import Stage
from .search import search
from .stretch import affine_start, is_supported

_RIVAL_SEARCH_EFFORT = 0.25
_STEADIER = 2.5
_AGREEING_CELLS = 1.5


@dataclass(frozen=True, eq=False)
class LinearFit:
    pose: np.ndarray
    outcome: Outcome
    metric: str
    measure: Measure
    score: float
    overlap: float
    stages: list[Stage]
    affine: bool
    disputed_by: str | None = None
    """The automatic metric, if the chosen one ends far from it. Its pose is then the rival."""


def align(prior: Prior, metric: str, affine: bool, stay: bool, last: bool, report: Progress) -> LinearFit:
    """The best pose or, with ``stay``, the one that the start leads to. Then a short search only looks for rivals.

    ``last`` says that no deformable stage follows, so that the last fraction of a voxel counts.
    """
    pair = prior.pair
    found = search(prior, searching_measure(pair), _RIVAL_SEARCH_EFFORT if stay else 1, report.part(0, 0.6))
    report(0.6, "Comparing poses")
    outcome = contest(prior, found, judging_measure(pair), stay)
    automatic = _fit(prior, outcome, "auto", affine, last, report.part(0.8, 1 if metric == "auto" else 0.9))
    if metric in ("auto", automatic.metric):
        return automatic
    # The contest judged its own optimum, and a metric that does not suit the scans can wander far from there.
    fit = _fit(prior, outcome, metric, affine, last, report.part(0.9, 1))
    cell_mm = max(pair.resolutions_mm[0 if last else -1], pair.fixed.scan.spacing_mm, pair.moving.scan.spacing_mm)
    if pair.distances_mm(fit.pose, automatic.pose) <= _AGREEING_CELLS * cell_mm:
        return fit
    outcome = replace(outcome, rival=automatic.pose, margin=-np.inf, held=False)
    return replace(fit, outcome=outcome, disputed_by=automatic.metric)


def _fit(prior: Prior, outcome: Outcome, metric: str, affine: bool, last: bool, report: Progress) -> LinearFit:
    """The contest's winner, refined by one metric."""
    pair = prior.pair
    name = automatic_metric(pair, outcome) if metric == "auto" else metric
    measure = refining_measure(pair, name, outcome.pose)
    fine = refine(pair, outcome.pose, measure, False, pair.middle, report.part(0, 0.4))
    if affine:
        start = affine_start(pair, fine.pose, measure)
        free = refine(pair, start, measure, True, pair.middle, report.part(0.4, 0.75))
        if affine := is_supported(pair, fine.pose, free.pose):
            fine = replace(free, stages=fine.stages + free.stages)
    if metric == "auto" and name == "lncc" and last and mi_may_be_better(pair, fine):
        other = refine(pair, fine.pose, Parzen(), affine, 1, report.part(0.75, 1))
        if _STEADIER * other.drift_mm < fine.drift_mm:
            name, fine = "mi", replace(other, stages=fine.stages + other.stages)
    pose = prior.restrained(fine.pose) if outcome.held else fine.pose
    return LinearFit(pose, outcome, name, fine.measure, fine.score, pair.overlap(pose), fine.stages, affine)
