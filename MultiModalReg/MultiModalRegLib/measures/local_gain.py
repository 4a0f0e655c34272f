"""The measure for frames of one time series, whose brightness changes from place to place."""

from dataclasses import dataclass

import numpy as np

from .measures import Measure


@dataclass(frozen=True)
class LocalGain(Measure):
    """Minus the mean log variance that is left once the target has its best gain and blur in each patch.

    A global measure takes an edge that has become brighter for one that has moved outward. Local correlation does
    not, but it also frees each patch's offset, and so loses what a plain slope says about the position. Frames
    also differ in blur, which moves a curved edge inward. The target's second channel is a more blurred copy.
    """

    kernel = "LOCAL_GAIN"
    patch_voxels: float = 7.0
    dark: float = 0.05
    """The intensity, as a share of the range, below which a patch's gain stays near one."""
    noise: float = 0.001
    """Patches that differ by more than this share of the range count for less, as at the border of an activation."""

    @property
    def settings(self) -> tuple[float, ...]:
        return self.dark, self.noise

    def evidence(self, values: np.ndarray, overlaps: np.ndarray, samples: int) -> np.ndarray:
        unrelated = np.log(6)  # Evenly spread intensities differ with a variance of a sixth.
        return (values - unrelated).clip(0) * np.sqrt(overlaps)
