"""The linear stages: search, choice and refinement."""

from dataclasses import dataclass, replace

import numpy as np

from ..compute.progress import Progress
from ..metrics.measures import Measure, Parzen
from .contest import Outcome, contest
from .metric_choice import automatic_metric, judging_measure, mi_may_be_better, refining_measure, searching_measure
from .prior import Prior
from .refinement import refine
from .result import Stage
from .search import search

_RIVAL_SEARCH_EFFORT = 0.25
_STEADIER = 2.5


@dataclass(frozen=True, eq=False)
class LinearFit:
    pose: np.ndarray
    outcome: Outcome
    metric: str
    measure: Measure
    score: float
    overlap: float
    stages: list[Stage]


def align(prior: Prior, metric: str, affine: bool, stay: bool, last: bool, report: Progress) -> LinearFit:
    """The best pose or, with ``stay``, the one that the start leads to. Then a short search only looks for rivals.

    ``last`` says that no deformable stage follows, so that the last fraction of a voxel counts.
    """
    pair = prior.pair
    found = search(prior, searching_measure(pair), _RIVAL_SEARCH_EFFORT if stay else 1, report.part(0, 0.6))
    report(0.6, "Comparing poses")
    outcome = contest(prior, found, judging_measure(pair), stay)
    name = automatic_metric(pair, outcome) if metric == "auto" else metric
    measure = refining_measure(pair, name, outcome.pose)
    fine = refine(pair, outcome.pose, measure, affine, pair.coarsest if affine else pair.middle, report.part(0.8, 0.95))
    if metric == "auto" and name == "lncc" and last and mi_may_be_better(pair, fine):
        other = refine(pair, fine.pose, Parzen(), affine, 1, report.part(0.95, 1))
        if _STEADIER * other.drift_mm < fine.drift_mm:
            name, fine = "mi", replace(other, stages=fine.stages + other.stages)
    pose = prior.restrained(fine.pose) if outcome.held else fine.pose
    return LinearFit(pose, outcome, name, fine.measure, fine.score, pair.overlap(pose), fine.stages)
