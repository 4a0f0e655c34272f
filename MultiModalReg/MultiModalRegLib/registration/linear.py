"""The linear stages: search, choice and refinement."""

from dataclasses import dataclass

import numpy as np

from ..compute.progress import Progress
from ..metrics.measures import Measure
from .contest import Outcome, contest
from .metric_choice import automatic_metric, judging_measure, refining_measure, searching_measure
from .prior import Prior
from .refinement import refine
from .result import Stage
from .search import search

_RIVAL_SEARCH_EFFORT = 0.25


@dataclass(frozen=True, eq=False)
class LinearFit:
    pose: np.ndarray
    outcome: Outcome
    metric: str
    measure: Measure
    score: float
    overlap: float
    stages: list[Stage]


def align(prior: Prior, metric: str, affine: bool, stay: bool, report: Progress) -> LinearFit:
    """The best pose or, with ``stay``, the one that the start leads to. Then a short search only looks for rivals."""
    pair = prior.pair
    found = search(prior, searching_measure(pair), _RIVAL_SEARCH_EFFORT if stay else 1, report.part(0, 0.6))
    report(0.6, "Comparing poses")
    outcome = contest(prior, found, judging_measure(pair), stay)
    if metric == "auto":
        metric = automatic_metric(pair, outcome)
    measure = refining_measure(pair, metric, outcome.pose)
    summit, stages = refine(pair, outcome.pose, measure, affine, report.part(0.8, 1))
    pose = prior.restrained(summit.poses[0]) if outcome.held else summit.poses[0]
    return LinearFit(pose, outcome, metric, measure, float(summit.values[0]), pair.overlap(pose), stages)
