"""The measure for frames of one time series, whose brightness changes from place to place."""

from dataclasses import dataclass

import numpy as np

from .measures import Measure


@dataclass(frozen=True)
class LocalGain(Measure):
    """The mean squared difference, as a negative number, once each patch of the target has the gain that fits best.

    A global measure takes an edge that has become brighter for one that has moved outward. Local correlation does
    not, but it also frees each patch's offset, and so loses what a plain slope says about the position.
    """

    kernel = "LOCAL_GAIN"
    patch_voxels: float = 6.0
    dark: float = 0.05
    """The intensity, as a share of the range, below which a patch's gain stays near one."""

    @property
    def settings(self) -> tuple[float, ...]:
        return (self.dark,)

    def evidence(self, values: np.ndarray, overlaps: np.ndarray, samples: int) -> np.ndarray:
        unrelated = -1 / 6  # For evenly spread intensities.
        return (values - unrelated).clip(0) * np.sqrt(overlaps)
