"""A measure between samples of one scan and a level of another, and its ascent over many poses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..compute import Workspace
from ..compute.source import constant, matrix_of, record, rows, struct
from ..preparation.pyramid import Level
from ..preparation.samples import Samples
from .measures import Measure


@dataclass(frozen=True)
class Ascent:
    """At most ``steps`` evaluations, moving at most ``reach_mm`` each. The default only measures."""

    steps: int = 1
    reach_mm: float = 1.0
    tolerance_mm: float = 0.0
    affine: bool = False

    @property
    def record(self) -> np.ndarray:
        return record(
            "Ascent",
            parameters=12 if self.affine else 6,
            max_steps=self.steps,
            reach=self.reach_mm,
            tolerance=self.tolerance_mm,
        )


@dataclass(frozen=True, eq=False)
class Summits:
    """Where each ascent ended."""

    poses: np.ndarray
    values: np.ndarray
    overlaps: np.ndarray
    """The share of the samples that land in the target."""
    steps: np.ndarray
    gradients: np.ndarray | None = None
    """For each millimetre of a step, as the kernels define it. Kept only for few poses on many samples."""
    histories: np.ndarray | None = None


def climb(
    workspace: Workspace, samples: Samples, target: Sequence[Level], poses: np.ndarray, measure: Measure, ascent: Ascent
) -> Summits:
    """Improve each pose, a matrix from the samples' frame to the target's, on its own."""
    climbers = np.zeros(len(poses), struct("Climber"))
    climbers["pose"] = rows(poses)
    chunks = -(-samples.count // constant("CHUNK"))
    gradients = histories = None
    with workspace.scope():
        table = workspace.upload(climbers)
        common = {
            "sources": workspace.upload(samples.record),
            "targets": workspace.upload(np.stack([channel.record for channel in target])),
            "climbers": table,
            **measure.fields,
            "ascent": ascent.record,
        }
        if chunks == 1 and not ascent.affine:
            workspace.launch("climb_alone", len(poses), **common)
        else:
            start = np.zeros(len(poses), struct("AscentState"))
            start["trial"] = climbers["pose"]
            states = workspace.upload(start)
            history = workspace.empty((len(poses), constant("MAX_STEPS")), np.float32)
            teams, cells = len(poses) * chunks, constant("MAX_CELLS")
            workspace.launch(
                "climb_shared",
                teams,
                2 * ascent.steps,
                chunks=chunks,
                states=states,
                histories=history,
                slopes=workspace.empty((len(poses), cells), np.float32),
                traces=workspace.empty(teams, struct("Trace")),
                counts=workspace.empty((teams, cells), np.int32),
                sums=workspace.empty((teams, constant("MAX_SUMS")), np.float32),
                **common,
            )
            gradients, histories = workspace.download(states)["gradient"], workspace.download(history)
        climbers = workspace.download(table)
    return Summits(
        matrix_of(climbers["pose"]),
        climbers["value"].astype(np.float64),
        climbers["pairs"].astype(np.float64) / samples.count,
        climbers["steps"],
        gradients,
        histories,
    )
