"""The linear stages: search, choice and refinement."""

from dataclasses import dataclass, replace

import numpy as np

from ..compute.progress import Progress
from ..measures.convergence import Stage
from ..measures.measures import Measure, MutualInformation
from .choice import THRESHOLDS, Choice, select_pose
from .global_search import search, search_partial_overlaps
from .metric_choice import automatic_metric, mi_may_be_better, refining_measure
from .pair import Pair
from .prior import Prior
from .refinement import best_nearby, refine
from .scoring import Scored, candidates_of, chance_near, score_finalists, score_fully
from .stretch import affine_start, is_supported, tempered

_SETTLED_STRENGTH = 1.5  # A weaker match may lead only because the right pose was not tried.
_STEADIER = 2.5  # MI takes over from local correlation if blur moves its optimum so many times less.
_AGREEING_CELLS = 1.5  # Two sound metrics end within so many voxels of each other.


@dataclass(frozen=True, eq=False)
class Match:
    """What the search found, before refinement."""

    pose: np.ndarray
    rivals: np.ndarray
    strength: float
    """The local measure at the pose, as a multiple of what it is at wrong poses nearby."""
    detail: float
    """The share of that measure's excess over chance that remains one level finer."""
    same_mm: float
    """Poses within this distance are one match."""
    choice: Choice
    finalists: Scored

    @property
    def rival(self) -> np.ndarray | None:
        return self.rivals[0] if len(self.rivals) else None


@dataclass(frozen=True, eq=False)
class LinearFit:
    pose: np.ndarray
    match: Match
    metric: str
    measure: Measure
    score: float
    overlap: float
    stages: list[Stage]
    affine: bool
    bounds_reached: tuple[str, ...] = ()
    """The names of the bounds that stopped it."""
    disputed_by: str | None = None
    """The automatic metric, if the chosen one ends far from it. Its pose is then the rival."""


def align(prior: Prior, context: Pair | None, report: Progress) -> LinearFit:
    """The best pose or, for a local recipe, the one that the start leads to."""
    pair, metric = prior.pair, prior.pair.recipe.metric
    hints = None
    if context is not None:
        prior, hints = _guided(prior, context, report.part(0, 0.4))
    match = find_match(prior, report.part(0 if hints is None else 0.4, 0.8), hints)
    automatic = _fit(prior, match, "auto", report.part(0.8, 1 if metric == "auto" else 0.9))
    automatic = _rejudged(prior, automatic)
    if metric in ("auto", automatic.metric):
        return automatic
    # The choice judged its own optimum, and a metric that does not suit the scans can wander far from there.
    match = automatic.match
    fit = _fit(prior, match, metric, report.part(0.9, 1))
    level_mm = pair.resolutions_mm[-1 if pair.recipe.deformable else 0]
    cell_mm = max(level_mm, pair.fixed.scan.spacing_mm, pair.moving.scan.spacing_mm)
    if pair.distances_mm(fit.pose, automatic.pose) <= _AGREEING_CELLS * cell_mm:
        return fit
    match = replace(match, rivals=automatic.pose[None], choice=replace(match.choice, margin=-np.inf, held=False))
    return replace(fit, match=match, disputed_by=automatic.metric)


def _rejudged(prior: Prior, fit: LinearFit) -> LinearFit:
    """If refinement went on to another optimum, what was found about the first one does not hold for it."""
    pair, earlier = prior.pair, fit.match
    if fit.bounds_reached or earlier.choice.held or pair.distances_mm(fit.pose, earlier.pose) <= earlier.same_mm:
        return fit
    match = _chosen(prior, score_fully(prior, fit.pose[None]).joined(earlier.finalists), np.random.default_rng(0))
    return replace(fit, match=match) if pair.distances_mm(fit.pose, match.pose) <= match.same_mm else fit


def _guided(prior: Prior, context: Pair, report: Progress) -> tuple[Prior, np.ndarray]:
    """Poses that the context suggests. A masked part starts from where the whole scans match, if they do."""
    pair = prior.pair
    wider = Prior(context, context.pose_of(pair.fixed_to_moving(prior.start)))
    if not (pair.fixed.scan.masked or pair.moving.scan.masked):
        poses = search(wider, context.recipe.efforts[-1], report, rough=True)
        return prior, pair.pose_of(context.fixed_to_moving(poses))
    whole = find_match(wider, report)
    poses = pair.pose_of(context.fixed_to_moving(np.concatenate([whole.pose[None], whole.rivals])))
    if whole.choice.guessed or prior.bounds.active:
        return prior, poses
    return Prior(pair, prior.unscaled(poses[0]), firm=True), np.concatenate([prior.start[None], poses])


def find_match(prior: Prior, report: Progress, hints: np.ndarray | None = None) -> Match:
    """Search with ever more effort, until one pose clearly stands out."""
    rng, efforts = np.random.default_rng(0), prior.pair.recipe.efforts
    finalists: Scored | None = None
    for number, effort in enumerate(efforts):
        part = report.part(number / len(efforts), (number + 1) / len(efforts))
        found = search(prior, effort, part.part(0, 0.7), hints)
        part(0.7, "Comparing poses")
        finalists = score_finalists(prior, found, effort.probes, rng, finalists)
        match = _chosen(prior, finalists, rng)
        if effort.partial and _may_be_outline_only(match) and len(ends := search_partial_overlaps(prior)):
            match = _chosen(prior, finalists.joined(score_fully(prior, ends)), rng)
        if _settled(match):
            break
    return match


def _chosen(prior: Prior, finalists: Scored, rng: np.random.Generator) -> Match:
    candidates = candidates_of(prior, finalists)
    choice = select_pose(candidates)
    pose, rivals = finalists.poses[choice.index], finalists.poses[list(choice.rivals)]
    value, fine_value = finalists.values[choice.index], finalists.fine_values[choice.index]
    floor = prior.pair.recipe.scoring_measure.chance
    detail = float((fine_value - floor) / max(value - floor, 1e-6))
    return Match(
        pose, rivals, float(value / chance_near(prior.pair, pose, rng)), detail, candidates.same_mm, choice, finalists
    )


def _settled(match: Match) -> bool:
    """A mirror image that fits better shows that a better match than the chosen one can be had."""
    return match.choice.decisive and match.strength >= _SETTLED_STRENGTH and not match.choice.mirrored


def _may_be_outline_only(match: Match) -> bool:
    """Two different parts of a body fit each other's outline in several ways, and as well when mirrored."""
    return not _settled(match) and (match.rival is not None or match.choice.mirror_margin < THRESHOLDS.margin)


def _fit(prior: Prior, match: Match, metric: str, report: Progress) -> LinearFit:
    """The chosen pose, refined by one metric."""
    pair, affine = prior.pair, prior.pair.recipe.affine
    name = automatic_metric(pair, match.strength) if metric == "auto" else metric
    measure = refining_measure(pair, name, match.pose)
    start = prior.unscaled(match.pose)
    if pair.recipe.one_way and not match.choice.decisive:
        start = best_nearby(pair, start, measure)
    fine = refine(pair, start, measure, False, pair.middle, report.part(0, 0.4))
    if affine:
        start = affine_start(prior, match.pose if pair.recipe.scaled else fine.pose, measure)
        free = refine(pair, start, measure, True, pair.middle, report.part(0.4, 0.75))
        if not pair.recipe.same_subject:
            free = replace(free, pose=tempered(prior, match.pose, free.pose))
        if affine := not pair.recipe.same_subject or is_supported(prior, fine.pose, free.pose):
            fine = replace(free, stages=fine.stages + free.stages)
    # Before a deformable stage, the last fraction of a voxel does not count.
    if metric == "auto" and name == "lncc" and not pair.recipe.deformable and mi_may_be_better(pair, fine):
        other = refine(pair, fine.pose, MutualInformation(), affine, 1, report.part(0.75, 1))
        if _STEADIER * other.drift_mm < fine.drift_mm:
            name, fine = "mi", replace(other, stages=fine.stages + other.stages)
    pose = prior.restrained(fine.pose) if match.choice.held else fine.pose
    reached = prior.bounds.reached(pose)
    pose = prior.bounds.best_within(pose, fine.measure)
    # Refinement may have led to where a rival was.
    match = replace(match, rivals=match.rivals[pair.distances_mm(match.rivals, pose) > match.same_mm])
    return LinearFit(pose, match, name, fine.measure, fine.score, pair.overlap(pose), fine.stages, affine, reached)
