"""The rigid fit of every frame to the frames' mean, one batch after another."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from ..compute import Workspace
from ..compute.progress import Progress
from ..errors import InputError
from ..evaluation.verdict import Finding
from ..geometry import motions as se3
from ..geometry.time_series import same_voxels
from .batches import batch_size
from .mean import Mean, aligned_mean
from .parameters import filled
from .request import MotionRequest
from .template import Fits, Template
from .tracking import RULES, Tracker
from .verdicts import frame_findings


@dataclass(frozen=True, eq=False)
class RigidFit:
    mean: Mean
    motions: np.ndarray
    """From the RAS of the mean volume to that of each frame."""
    scores: np.ndarray
    findings: list[list[Finding]]
    scan_motion: np.ndarray | None
    """The same for a reference scan that looks like a frame."""

    @property
    def placed(self) -> np.ndarray:
        return self.scores >= RULES.placed

    def rest(self, number: int | None) -> np.ndarray:
        """The motion to the pose that counts as rest: a frame's, the scan's, or that from which all sum to zero."""
        if number is not None:
            return self.motions[number]
        if self.scan_motion is not None:
            return self.scan_motion
        return np.linalg.inv(se3.mean(np.linalg.inv(self.motions[self.placed])))


def fit_rigidly(workspace: Workspace, device: str, request: MotionRequest, report: Progress) -> RigidFit:
    frames, options = request.frames, request.options
    mean = aligned_mean(workspace, request, device, report.check)
    # A metric that the user chose for another scan, or for bending, need not suit this fit.
    metric = options.metric if request.scan is None and options.model == "rigid" else "auto"
    template = Template(workspace, mean.volume, request.mask, mean.options, metric)
    tracker = Tracker(template, report.check, mean.usual_score)

    fits, blank, headers = Fits.none(len(frames)), np.zeros(len(frames), bool), np.empty((len(frames), 4, 4))
    stream, size = iter(frames), batch_size(frames.first, device)
    for first in range(0, len(frames), size):
        report(0.1 + 0.9 * first / len(frames), f"Aligning frame {first + 1} of {len(frames)}")
        numbers = np.arange(first, min(first + size, len(frames)))
        with workspace.scope():
            batch = template.prepare(list(islice(stream, len(numbers))))
            fits.put(numbers, template.polished(batch, tracker.place(batch)))
        blank[numbers], headers[numbers] = batch.blank, [frame.ijk_to_ras for frame in batch.frames]
        del batch  # Or two batches would be in memory while the next is read.
    if not (placed := fits.scores >= RULES.placed).any():
        raise InputError("No frame has structure enough to be aligned.", public="No frame has any structure.")

    motions = filled(template.motions_of(fits.poses, headers), placed)
    findings = frame_findings(fits, blank)
    return RigidFit(mean, motions, fits.scores, findings, _scan_as_frame(template, mean, request, report))


def _scan_as_frame(template: Template, mean: Mean, request: MotionRequest, report: Progress) -> np.ndarray | None:
    """A reference scan that looks like the frames, such as fMRI's single-band one, is placed as precisely as they."""
    scan, options = request.scan, request.options
    plain = request.initial is None and request.reference_mask is None and options.model == "rigid"
    unbounded = options.max_shift_mm == options.max_turn_degrees == "none"
    if scan is None or not (plain and unbounded) or not same_voxels(request.frames.first, scan):
        return None
    batch = template.prepare([scan])
    fits = template.polished(batch, Tracker(template, report.check, mean.usual_score).place(batch))
    alike = fits.scores[0] >= RULES.doubtful * mean.usual_score
    return template.motions_of(fits.poses[0], scan.ijk_to_ras) if alike else None
