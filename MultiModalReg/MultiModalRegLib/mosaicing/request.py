"""What ``mosaic`` was given, checked, and how poses relate to it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..compute.progress import Progress
from ..deformation.ladder import check_spacing
from ..errors import InputError
from ..geometry import motions
from ..geometry.volume import Volume
from ..preparation.scan import Scan
from ..transforms.base import Transform
from ..transforms.linear import LinearTransform, as_linear
from .compounding import check_size
from .options import DIFFERENCE_METRICS, MosaicOptions
from .views import examine_view, on_one_scale


@dataclass(frozen=True, eq=False)
class GivenViews:
    """A pose maps a view's frame to the mosaic's RAS."""

    scans: Sequence[Scan]
    """With their initial transforms worked into their headers."""
    starts: np.ndarray
    """The initial transforms."""
    options: MosaicOptions

    @cached_property
    def poses(self) -> np.ndarray:
        return np.array([scan.frame_to_ras for scan in self.scans])

    def anchored(self, placed: np.ndarray, found: np.ndarray) -> np.ndarray:
        """The placed views' poses, moved as a whole so that their anchor is where it was."""
        drifts = found @ motions.inverse(self.poses[placed])
        poses = np.linalg.inv(motions.mean(drifts) if self.options.anchor == "mean" else drifts[0]) @ found
        if self.options.anchor == "first":
            poses[0] = self.poses[placed[0]]
        return poses

    def with_poses(self, placed: np.ndarray, found: np.ndarray) -> np.ndarray:
        """The poses of all views, of which those that are not placed keep the given ones."""
        poses = self.poses.copy()
        poses[placed] = found
        return poses

    def transforms(self, placed: np.ndarray, found: np.ndarray) -> list[LinearTransform]:
        """For all views, from the mosaic's RAS to their own. A view that has not moved keeps its start exactly."""
        poses = self.with_poses(placed, found)
        unmoved = (poses == self.poses).all(axis=(1, 2))[:, None, None]
        moved = self.starts @ self.poses @ np.linalg.inv(poses)
        return list(map(LinearTransform, np.where(unmoved, self.starts, moved)))


def checked_views(
    views: Iterable[Volume],
    initial: Sequence[Transform | np.ndarray | None] | None,
    names: Sequence[str] | None,
    options: MosaicOptions,
    report: Progress,
) -> GivenViews:
    if isinstance(views, str) or not isinstance(views, Iterable):
        raise InputError(f"mosaic takes a list of volumes, not a {type(views).__name__}.")
    volumes = list(views)
    options.check_count(len(volumes))
    for what, given in (("initial transforms", initial), ("names", names)):
        if given is not None and len(given) != len(volumes):
            raise InputError(f"There are {len(volumes)} views but {len(given)} {what}. Give one for each view.")
    labels = [f"view {number + 1}" for number in range(len(volumes))] if names is None else list(map(str, names))
    starts = np.array([as_linear(each).matrix for each in ([None] * len(volumes) if initial is None else initial)])
    scans: list[Scan] = []
    for volume, label, start in zip(volumes, labels, starts, strict=True):
        report.check()
        scans.append(examine_view(volume, label, start, scans[-1] if scans else None))
        if options.spacing != "auto":
            check_size(np.ceil(volume.size * volume.spacing_mm / float(options.spacing)), volume.array.dtype)
        if options.model == "deformable" and options.node_spacing != "auto":
            check_spacing(volume.size * volume.spacing_mm, float(options.node_spacing))
    return GivenViews(on_one_scale(scans) if options.metric in DIFFERENCE_METRICS else scans, starts, options)
