"""A measure between samples of one scan and a level of another, and its ascent over many poses."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..compute import Buffer, Workspace
from ..compute.source import constant, matrix_of, record, rows, struct
from ..preparation.pyramid import Level
from ..preparation.samples import Samples
from .measures import Measure

_REACH_VOXELS = 1.5  # A level's slopes say little of what lies farther off.


@dataclass(frozen=True)
class Ascent:
    """At most ``steps`` evaluations, moving at most ``reach_mm`` each. The default only measures."""

    steps: int = 1
    reach_mm: float = 1.0
    tolerance_mm: float = 0.0
    affine: bool = False
    scaled: bool = False
    """Whether one scale is free beside the rigid motion."""

    @classmethod
    def at(
        cls, resolution_mm: float, steps: int = 1, tolerance: float = 0.02, affine: bool = False, scaled: bool = False
    ) -> "Ascent":
        """For a level of a pyramid. ``tolerance`` is a share of its resolution."""
        return cls(steps, _REACH_VOXELS * resolution_mm, tolerance * resolution_mm, affine, scaled)

    @property
    def parameters(self) -> int:
        return 12 if self.affine else 6 + self.scaled

    @property
    def record(self) -> np.ndarray:
        return record(
            "Ascent",
            parameters=self.parameters,
            max_steps=self.steps,
            reach=self.reach_mm,
            tolerance=self.tolerance_mm,
        )


@dataclass(frozen=True, eq=False)
class Optima:
    """Where each ascent ended."""

    poses: np.ndarray
    values: np.ndarray
    overlaps: np.ndarray
    """The share of the samples that land in the target."""
    steps: np.ndarray
    gradients: np.ndarray | None = None
    """For each millimetre of a step, as the kernels define it. Kept only for few poses on many samples."""
    histories: np.ndarray | None = None
    curvatures: np.ndarray | None = None
    """The ascent's estimate of the negative Hessian, in the units of the gradients."""


class Tables:
    """Sets of equally many samples, and levels, listed on the device. A target's channels follow each other."""

    def __init__(self, workspace: Workspace, sources: Sequence[Samples], targets: Sequence[Level]) -> None:
        self.workspace = workspace
        self.count = sources[0].count
        self.radii_mm = np.array([each.radius_mm for each in sources])
        records = np.zeros(len(sources), struct("Samples"))  # By columns, since a time series lists hundreds.
        records["planes"] = [each.planes.address for each in sources]
        records["count"], records["radius"] = self.count, self.radii_mm
        self.sources = workspace.upload(records)
        self.targets = workspace.upload(np.array([each.record for each in targets], struct("Level")))


def optimise(
    workspace: Workspace, samples: Samples, target: Sequence[Level], poses: np.ndarray, measure: Measure, ascent: Ascent
) -> Optima:
    """Improve each pose, a matrix from the samples' frame to the target's, on its own."""
    with workspace.scope():
        return optimise_among(Tables(workspace, [samples], target), 0, 0, poses, measure, ascent)


def optimise_among(
    tables: Tables, sources: ArrayLike, targets: ArrayLike, poses: np.ndarray, measure: Measure, ascent: Ascent
) -> Optima:
    """``optimise`` in one launch for poses that each name their source and target by index."""
    workspace, count = tables.workspace, len(poses)
    chunks = -(-tables.count // constant("CHUNK"))
    alone = chunks == 1 and not ascent.affine
    # All that goes to the device and back travels in one block, since each transfer costs a wait.
    block = np.zeros(1, _block_layout(count, alone))
    candidates = block["candidates"][0]
    candidates["source"], candidates["target"], candidates["pose"] = sources, targets, rows(poses)
    if not alone:
        block["states"]["trial"] = candidates["pose"]
    with workspace.scope():
        buffer = workspace.upload(block)
        arguments = _addresses(buffer) | {"sources": tables.sources, "targets": tables.targets}
        arguments |= {"measure": _record_of(measure), "ascent": ascent.record}
        if alone:
            workspace.launch("optimise_alone", count, **arguments)
        else:
            scratch = _addresses(workspace.empty(1, _scratch_layout(count, chunks)))
            workspace.launch("optimise_shared", count * chunks, 2 * ascent.steps, chunks=chunks, **arguments, **scratch)
        workspace.read(buffer, block)
    values, overlaps = candidates["value"].astype(np.float64), candidates["pairs"].astype(np.float64) / tables.count
    found = matrix_of(candidates["pose"]), values, overlaps, candidates["steps"]
    if alone:
        return Optima(*found)
    states, side = block["states"][0], ascent.parameters
    curvatures = states["curvature"][:, : side * side].reshape(-1, side, side)
    return Optima(*found, states["gradient"], block["histories"][0], curvatures)


def _block_layout(count: int, alone: bool) -> np.dtype:
    more = [("states", struct("AscentState"), (count,)), ("histories", np.float32, (count, constant("MAX_STEPS")))]
    return np.dtype([("candidates", struct("Candidate"), (count,)), *([] if alone else more)])


def _scratch_layout(count: int, chunks: int) -> np.dtype:
    teams, cells = count * chunks, constant("MAX_CELLS")
    return np.dtype(
        [
            ("traces", struct("Trace"), (teams,)),
            ("slopes", np.float32, (count, cells)),
            ("counts", np.int32, (teams, cells)),
            ("sums", np.float32, (teams, constant("MAX_SUMS"))),
        ]
    )


def _addresses(buffer: Buffer) -> dict[str, Any]:
    """Of each field of a buffer that holds one struct."""
    return {name: buffer.address + field[1] for name, field in (buffer.dtype.fields or {}).items()}


def derivatives_along(poses: np.ndarray, changes: np.ndarray, gradients: np.ndarray, radius_mm: float) -> np.ndarray:
    """From affine gradients (n, 12) at poses to the derivatives (n, m) along changes (n, m, 4, 4) of those poses."""
    # The kernel's step acts on the samples: a shift, and a linear map as the motion that it causes at their radius.
    steps = (np.linalg.inv(poses)[:, None] @ changes)[..., :3, :]
    steps = np.concatenate([steps[..., 3], radius_mm * steps[..., :3].reshape(len(poses), -1, 9)], axis=2)
    return (steps * gradients[:, None]).sum(axis=2)


@lru_cache(64)
def _record_of(measure: Measure) -> np.ndarray:
    chosen = record("ChosenMeasure", kind=constant(measure.kernel))
    chosen["settings"][: len(measure.settings)] = measure.settings
    return chosen
