"""What ``correct_motion`` is asked to do, checked before any work."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from ..errors import InputError
from ..geometry.time_series import TimeSeries
from ..geometry.volume import Volume
from ..registration.options import Options
from ..transforms.base import Transform


@dataclass(frozen=True, eq=False)
class MotionRequest:
    frames: TimeSeries
    number: int | None
    """Of the reference, if that is a frame."""
    scan: Volume | None
    """The reference, if that is another scan."""
    mask: Volume | None
    reference_mask: Volume | None
    rigidity_mask: Volume | None
    initial: Transform | np.ndarray | None
    options: Options

    def __post_init__(self) -> None:
        if self.options.preset == "classic":
            raise InputError("The classic preset aligns one pair. For a time series, use the default preset.")
        if self.scan is None and (self.reference_mask is not None or self.initial is not None):
            raise InputError("A reference mask and an initial transform are for a reference that is another scan.")
        if self.rigidity_mask is not None and self.options.model != "deformable":
            raise InputError("A rigidity mask is for the deformable model. Choose that model, or leave the mask out.")


def frame_number(reference: object, count: int) -> int | None:
    """The frame that a reference names, from 0; None for the mean and for another scan."""
    if reference is None or isinstance(reference, Volume) or (isinstance(reference, str) and reference == "mean"):
        return None
    if isinstance(reference, bool) or not isinstance(reference, Integral):
        shown = repr(reference) if isinstance(reference, str | float) else type(reference).__name__
        raise InputError(f"The reference must be 'mean', a frame's number or a Volume, not {shown}.")
    if not -count <= int(reference) < count:
        message = f"There is no frame {reference}. The frames count from 0 to {count - 1}."
        raise InputError(message, public="The series has no frame with the reference's number.")
    return int(reference) % count
