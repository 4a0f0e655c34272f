"""The similarity measures, as the kernels take them. Higher is better."""

from dataclasses import dataclass

import numpy as np

from ..compute.source import constant, record


@dataclass(frozen=True)
class Parzen:
    """Mutual information of a joint histogram, smoothed by a window of three bins."""

    bins: int = 32
    window: float = 0.2
    normalised: bool = False
    patch_voxels = 0.0

    def evidence(self, values: np.ndarray, overlaps: np.ndarray, samples: int) -> np.ndarray:
        """Shared information, less what chance gives so few samples, and discounted where little overlaps."""
        chance = 0.06 * self.bins**2 / np.maximum(overlaps * samples, 1) / (5 if self.normalised else 1)
        return np.maximum(values - self.normalised - chance, 0) * np.sqrt(overlaps)

    @property
    def fields(self) -> dict[str, np.ndarray]:
        return {"parzen": record("Parzen", bins=self.bins, window=self.window, normalised=self.normalised)}


@dataclass(frozen=True)
class Local:
    """The share of each patch's variance that the target explains, by its intensity and optionally its steepness."""

    steepness: bool = False
    sign: int = 0
    """1 or -1 if the intensities must rise together or oppositely; 0 leaves it to each patch."""
    noise: float = 0.01
    """As a share of the range of intensities."""
    patch_voxels: float = 4.0

    @property
    def chance(self) -> float:
        """About what unrelated images give."""
        return 0.08 * (1 + self.steepness)

    def evidence(self, values: np.ndarray, overlaps: np.ndarray, samples: int) -> np.ndarray:
        luck = 0.2 / np.sqrt(np.maximum(overlaps * samples / constant("PATCH"), 1))
        return np.maximum(values - self.chance - luck, 0) * np.sqrt(overlaps)

    @property
    def fields(self) -> dict[str, np.ndarray]:
        noise = self.noise * constant("BRIGHTEST")
        return {"local": record("Local", channels=1 + self.steepness, noise=noise, sign=self.sign)}


@dataclass(frozen=True)
class Moments:
    """A measure of all pairs of scaled intensities, which run from 0 to 1. Differences count as negative."""

    kind: str
    """SQUARED_DIFFERENCE, ABSOLUTE_DIFFERENCE, CORRELATION, or CORRELATION_RATIO of the target given the source."""
    patch_voxels = 0.0

    def evidence(self, values: np.ndarray, overlaps: np.ndarray, samples: int) -> np.ndarray:
        """The likeness above that of unrelated, evenly spread intensities, discounted where little overlaps."""
        chance = {"SQUARED_DIFFERENCE": -1 / 6, "ABSOLUTE_DIFFERENCE": -1 / 3}.get(self.kind, 0)
        return np.maximum(values - chance, 0) * np.sqrt(overlaps)

    @property
    def fields(self) -> dict[str, np.ndarray]:
        return {"moments": np.array(constant(self.kind))}


Measure = Parzen | Local | Moments
MEASURES: dict[str, Measure] = {
    "mi": Parzen(),
    "nmi": Parzen(normalised=True),
    "lncc": Local(),
    "lc2": Local(steepness=True),
    "ssd": Moments("SQUARED_DIFFERENCE"),
    "sad": Moments("ABSOLUTE_DIFFERENCE"),
    "ncc": Moments("CORRELATION"),
    "cr": Moments("CORRELATION_RATIO"),
}
