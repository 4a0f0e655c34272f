"""Where the two-sample estimator is evaluated, with all that depends on the fixed volume alone."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..compute import Buffer, Workspace
from ..compute.progress import Progress
from ..compute.source import constant, record, struct
from ..preparation.pyramid import Level

# The window is cut where even all points together add nothing to the least density that counts.
_LEAST_HEIGHT = 1e-13
_POINTS_PER_LAUNCH = 1 << 20


class Sites:
    """Each site has a pair of levels, a centre, and a pattern of points (2 * count, 3): sample A and then B.

    One pair, centre or pattern serves all sites.
    """

    def __init__(
        self, workspace: Workspace, levels: Sequence[tuple[Level, Level]], centres: np.ndarray, patterns: np.ndarray
    ) -> None:
        self.workspace = workspace
        self.count = patterns.shape[1] // 2
        planes = workspace.upload(patterns.transpose(0, 2, 1).astype(np.float32))
        table = np.zeros(max(len(levels), len(centres)), struct("Site"))
        table["fixed"], table["moving"] = (
            np.stack([level.record for level in side]) for side in zip(*levels, strict=True)
        )
        table["points"] = planes.address + np.arange(len(patterns)) * patterns[0].size * planes.dtype.itemsize
        table["centre"] = centres
        self._greys = workspace.empty((len(table), 2 * self.count), np.int32)
        self._fields: dict[str, Any] = {"sites": workspace.upload(table), "count": self.count, "greys": self._greys}

    def __len__(self) -> int:
        return self._greys.shape[0]

    def fixed_greys(self) -> np.ndarray:
        self.workspace.launch("settle", len(self), **self._fields)
        return self.workspace.download(self._greys)

    def settled(self, variance: float) -> np.ndarray:
        """The kernels' ``Sites``, ready for estimates with a window of the given variance."""
        workspace, greys = self.workspace, constant("GREYS")
        reach = min(greys, int(math.sqrt(-2 * variance * math.log(_LEAST_HEIGHT))))
        distances = np.arange(-greys, greys)
        table = np.where(np.abs(distances) <= reach, np.exp(-0.5 * distances**2 / variance), 0).astype(np.float32)
        peak = 1 / math.sqrt(2 * math.pi * variance)
        fields = self._fields | {
            "slots": workspace.empty(self._greys.shape, np.int32),
            "sorted": workspace.empty(self._greys.shape, np.int32),
            "rows": workspace.empty((len(self), 2), struct("Rows")),
            "entropies": workspace.empty(len(self), np.float32),
            "window": record("Window", table=workspace.upload(table), reach=reach, variance=variance, peak=peak),
        }
        workspace.launch("settle", len(self), **fields)
        return record("Sites", **fields)

    def batches(self, items: np.ndarray, report: Progress) -> Iterator[np.ndarray]:
        """As many items at a time as there is comfortably ``work`` for."""
        size = _POINTS_PER_LAUNCH // self.count
        for first in range(0, len(items), size):
            report(first / len(items), "Measuring")
            yield items[first : first + size]

    def work(self, teams: int) -> Buffer:
        return self.workspace.empty((teams, constant("WORK_PLANES"), 2 * self.count), np.float32)
