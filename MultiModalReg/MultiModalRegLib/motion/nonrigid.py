"""Frames that stretch or bend. Each goes through the stages of ``register``, against one frame prepared once."""

from dataclasses import asdict, dataclass, replace

import numpy as np

from ..compute import DeviceChoice, Workspace
from ..compute.progress import Progress
from ..deformation.summary import Deformation
from ..errors import InputError
from ..evaluation.verdict import Finding, Verdict
from ..geometry.volume import Volume
from ..preparation.prepared import prepare
from ..registration.options import Options
from ..registration.pipeline import solve
from ..registration.problem import Problem, pose_problem
from ..registration.result import Result
from ..search.pair import Pair
from ..transforms.base import Transform
from ..transforms.deformable import DeformableTransform
from ..transforms.grids import grid_over, outline, square_axes
from ..transforms.linear import IDENTITY, LinearTransform, as_linear
from ..transforms.sampling import displacements
from .request import MotionRequest
from .rigid import RigidFit
from .spool import Spool

_MEAN_SHAPE_NODES = 1 << 16
_MARGIN_NODES = 4  # A B-spline fades to nothing at the rim of its lattice.


@dataclass(frozen=True, eq=False)
class NonrigidFit:
    number: int
    base: Volume
    """The frame with that number, which the others were registered to."""
    transforms: Spool
    """From its RAS to that of each frame."""
    mean_shape: Transform
    """The mean of those."""
    findings: list[list[Finding]]
    deformations: list[Deformation | None]


class _Base:
    """A frame as the fixed scan of many registrations, which share its recipe and its pyramid."""

    def __init__(
        self, workspace: Workspace, device: DeviceChoice, volume: Volume, request: MotionRequest, options: Options
    ) -> None:
        self._volume, self._device, self._request = volume, device, request
        self._options = _between_frames(options, options.metric if request.scan is None else "auto")
        problem = self._problem(volume, IDENTITY)
        self._recipe = problem.recipe
        self._prepared = prepare(workspace, problem.fixed, self._recipe.resolutions_mm, self._recipe.fixed_equalised)

    def register(self, frame: Volume, start: Transform, report: Progress) -> Result:
        workspace, recipe = self._prepared.workspace, self._recipe
        problem = replace(self._problem(frame, start), recipe=recipe)
        with workspace.scope():
            moving = prepare(workspace, problem.moving, recipe.resolutions_mm, recipe.moving_equalised)
            return solve(problem, Pair(self._prepared.view(), moving, recipe, report.check), self._device, report)

    def _problem(self, frame: Volume, start: Transform) -> Problem:
        request = self._request
        rigidity = request.rigidity_mask if request.scan is None else None
        return pose_problem(
            self._volume, frame, self._options, initial=start, fixed_mask=request.mask, rigidity_mask=rigidity
        )


def _between_frames(options: Options, metric: str) -> Options:
    """What the user's options say of the fixed scan, the subjects and the search is meant for another scan."""
    alike = {"fixed_padding": options.moving_padding, "fixed_modality": options.moving_modality}
    unbounded = {"max_shift_mm": "none", "max_turn_degrees": "none"}
    return Options.from_keywords(
        {**asdict(options), **alike, **unbounded, "subjects": "same", "search": "local", "metric": metric}
    )


def fit_nonrigidly(
    workspace: Workspace, device: DeviceChoice, request: MotionRequest, rigid: RigidFit, report: Progress
) -> NonrigidFit:
    frames, placed = request.frames, rigid.placed
    first = request.number if request.number is not None and placed[request.number] else rigid.mean.typical
    volume, starts = frames[first], rigid.motions @ np.linalg.inv(rigid.motions[first])
    base, transforms = _Base(workspace, device, volume, request, rigid.mean.options), Spool(len(frames))
    shape = _MeanShape(volume, rigid.rest(None) @ np.linalg.inv(rigid.motions[first]), request.options)
    findings, deformations = list(rigid.findings), list[Deformation | None]([None] * len(frames))

    findings[first] = [(Verdict.GOOD, "The other frames were registered to this one.")]

    known = np.flatnonzero(placed).tolist()
    for done, (number, frame) in enumerate(zip(known, frames.select(known), strict=True)):
        report(done / len(known), f"Registering frame {number + 1} of {len(frames)}")
        # The stage's own search reaches as far as a breath, so a neighbour's deformation is no better a start.
        transform: Transform = IDENTITY if number == first else LinearTransform(starts[number])
        if number != first:
            result = _registered(base, frame, transform, Progress(cancel=report.cancel))
            if result is None or result.verdict == Verdict.FAILED:
                sentence = f"The {request.options.model} model found no match, so the frame has only its rigid pose."
                findings[number] = [(Verdict.CHECK, sentence)]
            else:
                transform, deformations[number] = result.transform, result.deformation
                findings[number] = [(result.verdict, reason) for reason in result.reasons[:-1]]
        transforms.put(number, transform)
        shape.add(transform)
    for number in np.flatnonzero(~placed).tolist():
        nearest = min(known, key=lambda other: abs(other - number))
        transforms.put(number, starts[number] @ np.linalg.inv(starts[nearest]) @ transforms[nearest])
    return NonrigidFit(first, volume, transforms, shape.mean(), findings, deformations)


def _registered(base: _Base, frame: Volume, start: Transform, report: Progress) -> Result | None:
    try:
        return base.register(frame, start, report)
    except InputError:  # The frame has too few counts. What all frames share was checked with the base.
        return None


class _MeanShape:
    """The running mean of transforms: of their matrices, or of their displacements beyond the mean rigid motion."""

    def __init__(self, volume: Volume, mean_motion: np.ndarray, options: Options) -> None:
        self._motion, self._device, self._bends = mean_motion, options.device, options.model == "deformable"
        axes = square_axes(volume.ijk_to_ras[:3, :3]) / volume.spacing_mm
        spacing_mm = np.cbrt((volume.size * volume.spacing_mm).prod() / _MEAN_SHAPE_NODES)
        self._grid = grid_over(outline(volume), axes * np.maximum(volume.spacing_mm, spacing_mm), _MARGIN_NODES)
        self._sum, self._count = np.zeros((*self._grid.array.shape, 3) if self._bends else (4, 4)), 0

    def add(self, transform: Transform) -> None:
        if self._bends:
            self._sum += displacements(np.linalg.inv(self._motion) @ transform, self._grid, self._device)
        else:
            self._sum += as_linear(transform).matrix
        self._count += 1

    def mean(self) -> Transform:
        mean = self._sum / self._count
        if self._bends:
            return DeformableTransform(self._motion, mean.astype(np.float32), self._grid.ijk_to_ras)
        return LinearTransform(mean)
