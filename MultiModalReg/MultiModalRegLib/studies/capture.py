"""The capture range: from how far off a registration still finds its answer."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..compute import Workspace, run_on
from ..compute.progress import CancelCallback, Progress, ProgressCallback
from ..errors import InputError
from ..geometry.matrices import about, map_points, nearest_orthogonal
from ..geometry.rotations import from_vectors
from ..geometry.volume import Volume
from ..presets import register
from ..registration.options import Options
from ..registration.problem import pose_problem
from ..registration.settings import Setting
from ..search.agreement import rms_mm, shared_points
from ..search.pair import prepare_pair
from ..transforms.base import Transform
from ..transforms.deformable import DeformableTransform
from ..transforms.linear import as_linear
from .sweeps import checked_whole

MAX_STARTS = 100_000
_TOLERANCE_VOXELS = 2


@dataclass(frozen=True, eq=False)
class Capture:
    """One entry for each start, from the nearest to the farthest. Distances are root mean squares over the tissue."""

    start_mm: np.ndarray = field(repr=False)
    """How far the start was from the answer."""
    error_mm: np.ndarray = field(repr=False)
    """How far the result was."""
    verdicts: tuple[str, ...] = field(repr=False)
    shift_mm: np.ndarray = field(repr=False)
    degrees: np.ndarray = field(repr=False)
    seconds: np.ndarray = field(repr=False)
    tolerance_mm: float
    answer_verdict: str | None
    """That of the registration which served as the answer; None if the answer was given."""

    @property
    def solved(self) -> np.ndarray:
        return self.error_mm <= self.tolerance_mm

    @property
    def misjudged(self) -> np.ndarray:
        """Which results missed the tolerance and were called good."""
        return ~self.solved & (np.array(self.verdicts) == "good")

    @property
    def range_mm(self) -> float:
        """The farthest start up to which every one was solved."""
        return float(self.start_mm[np.logical_and.accumulate(self.solved)].max(initial=0))

    @property
    def summary(self) -> tuple[str, ...]:
        lines = [
            f"{self.solved.sum()} of {len(self.solved)} starts ended within {self.tolerance_mm:.3g} mm of the answer."
        ]
        if self.range_mm:
            lines.append(f"All did that began up to {self.range_mm:.3g} mm from it.")
        if not self.solved.all():
            lines.append(f"Of the others, {self.misjudged.sum()} had the verdict good.")
        if self.answer_verdict is not None:
            lines.append(f"The answer is the default preset's result, whose verdict is {self.answer_verdict}.")
        return tuple(lines)


def capture_range(
    fixed: Volume,
    moving: Volume,
    *,
    truth: Transform | np.ndarray | None = None,
    starts: int = 50,
    shift_mm: float = 100.0,
    degrees: float = 90.0,
    tolerance_mm: float | None = None,
    seed: int = 0,
    fixed_mask: Volume | None = None,
    moving_mask: Volume | None = None,
    rigidity_mask: Volume | None = None,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    **settings: Any,
) -> Capture:
    """Register from random starts, each made by rewriting the moving volume's header. ``settings`` go to ``register``.

    The starts lie up to ``shift_mm`` and ``degrees`` from ``truth``, which maps fixed to moving RAS. Without it, the
    default preset's result on the volumes as given is the answer. ``tolerance_mm`` defaults to two voxels.
    """
    options, report = Options.from_keywords(settings), Progress(progress, cancel)
    starts, seed = checked_whole(starts, "starts", 1, MAX_STARTS), checked_whole(seed, "seed", 0, 2**63)
    shift_mm, degrees = _checked(shift_mm, "shift_mm", 0, 1e5), _checked(degrees, "degrees", 0, 180)
    tolerance_mm = None if tolerance_mm is None else _checked(tolerance_mm, "tolerance_mm", 1e-6, 1e5)
    masks: dict[str, Any] = {"fixed_mask": fixed_mask, "moving_mask": moving_mask, "rigidity_mask": rigidity_mask}
    answer_verdict = None
    if truth is None:
        report(0, "Finding the answer")
        default: dict[str, Any] = settings | {"preset": "default", "search": "auto"}
        found = register(fixed, moving, **masks, **default, cancel=cancel)
        if found.verdict == "failed":
            raise InputError(f"The volumes cannot be aligned, so there is no answer to measure by. {found.reasons[0]}")
        truth, answer_verdict = found.transform, str(found.verdict)
    answer = truth if isinstance(truth, DeformableTransform) else as_linear(truth)
    problem = pose_problem(fixed, moving, options, **masks)

    def survey(workspace: Workspace, _: object) -> tuple[np.ndarray, float]:
        pair = prepare_pair(workspace, problem.fixed, problem.moving, problem.recipe, report.check)
        return shared_points(pair, answer.matrix), pair.resolutions_mm[0]

    points, resolution_mm = run_on(options.device, survey)
    goal, shifts, turns = answer(points), *_offsets(np.random.default_rng(seed), starts, shift_mm, degrees)
    # Only the rigid part is undone, so that the moving voxels keep their size.
    aligned = np.linalg.inv(_rigid_part(answer.matrix, points.mean(axis=0)))
    records = []
    for number, offset in enumerate(about(points.mean(axis=0), from_vectors(np.radians(turns)), shifts) @ aligned):
        report(number / starts, f"Start {number + 1} of {starts}")
        masks["moving_mask"] = None if moving_mask is None else _moved(moving_mask, offset)
        result = register(fixed, _moved(moving, offset), **masks, **settings, cancel=cancel)
        there = map_points(offset, goal)
        records.append(
            (rms_mm(points, there), rms_mm(result.transform(points), there), result.seconds, str(result.verdict))
        )
    report(1, "Done")
    order = np.argsort([record[0] for record in records], kind="stable")
    start_mm, error_mm, seconds, verdicts = (np.array(column)[order] for column in zip(*records, strict=True))
    lengths = np.linalg.norm([shifts[order], turns[order]], axis=2)
    tolerance_mm = tolerance_mm or _TOLERANCE_VOXELS * resolution_mm
    return Capture(
        start_mm, error_mm, tuple(verdicts.tolist()), lengths[0], lengths[1], seconds, tolerance_mm, answer_verdict
    )


def _offsets(rng: np.random.Generator, count: int, shift_mm: float, degrees: float) -> tuple[np.ndarray, np.ndarray]:
    """Shifts and rotation vectors in random directions, whose lengths grow together in even steps."""
    directions = rng.normal(size=(2, count, 3))
    shifts, turns = (
        directions / np.linalg.norm(directions, axis=2, keepdims=True) * (np.arange(1, count + 1) / count)[:, None]
    )
    return shift_mm * shifts, degrees * turns


def _rigid_part(matrix: np.ndarray, pivot: np.ndarray) -> np.ndarray:
    return about(pivot, nearest_orthogonal(matrix[:3, :3]), map_points(matrix, pivot) - pivot)


def _moved(volume: Volume, matrix: np.ndarray) -> Volume:
    return replace(volume, ijk_to_ras=matrix @ volume.ijk_to_ras)


def _checked(value: float, name: str, low: float, high: float) -> float:
    return float(Setting(name, math.nan, "", "", limits=(low, high)).checked(value))
