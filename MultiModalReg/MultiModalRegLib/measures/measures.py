"""The similarity measures and their registry. Higher is better.

The command line's help lists them, so this module loads neither numpy nor the kernels until a measure is used.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from numpy import ndarray


def _constant(name: str) -> int:
    from ..compute.source import constant

    return constant(name)


class Measure(ABC):
    """A measure between samples of one scan, the source, and a level of another, the target."""

    kernel: ClassVar[str]
    """The constant for which its kernel file specialises ``Measure``."""
    patch_voxels: float = 0.0
    """The width of the cubes in which it takes its samples, or 0 for single ones."""
    gradient_magnitude: bool = False
    """Whether it reads that of the target as a second channel. Source and target then cannot change places."""

    @property
    @abstractmethod
    def settings(self) -> tuple[float, ...]:
        """What its kernel file gets as ``settings``."""

    @abstractmethod
    def evidence(self, values: "ndarray", overlaps: "ndarray", samples: int) -> "ndarray":
        """The values above what chance gives, discounted where little overlaps, so that poses can be compared."""


@dataclass(frozen=True)
class MutualInformation(Measure):
    """Of a joint histogram, smoothed by a Parzen window of three bins."""

    kernel = "PARZEN"
    bins: int = 32
    window: float = 0.2
    normalised: bool = False

    @property
    def settings(self) -> tuple[float, ...]:
        return self.bins, self.window, self.normalised

    def evidence(self, values: "ndarray", overlaps: "ndarray", samples: int) -> "ndarray":
        chance = 0.06 * self.bins**2 / (overlaps * samples).clip(1) / (5 if self.normalised else 1)
        return (values - self.normalised - chance).clip(0) * overlaps**0.5


@dataclass(frozen=True)
class LocalCorrelation(Measure):
    """The share of each patch's variance that the target's intensity explains; with its gradient magnitude, LC2."""

    kernel = "LOCAL_CORRELATION"
    gradient_magnitude: bool = False
    sign: int = 0
    """1 or -1 if the intensities must rise together or oppositely; 0 leaves it to each patch."""
    noise: float = 0.01
    """As a share of the range of intensities."""
    patch_voxels: float = 4.0

    @property
    def settings(self) -> tuple[float, ...]:
        return 1 + self.gradient_magnitude, self.noise * _constant("BRIGHTEST"), self.sign

    @property
    def chance(self) -> float:
        """About what unrelated images give."""
        return 0.08 * (1 + self.gradient_magnitude)

    def evidence(self, values: "ndarray", overlaps: "ndarray", samples: int) -> "ndarray":
        luck = 0.2 / (overlaps * samples / _constant("PATCH")).clip(1) ** 0.5
        return (values - self.chance - luck).clip(0) * overlaps**0.5


@dataclass(frozen=True)
class Moments(Measure):
    """A measure of all pairs of scaled intensities, which run from 0 to 1. Differences count as negative."""

    kernel = "GLOBAL_MOMENTS"
    kind: str
    """SQUARED_DIFFERENCE, ABSOLUTE_DIFFERENCE, CORRELATION, or CORRELATION_RATIO of the target given the source."""
    chance: float = 0.0
    """The value for unrelated, evenly spread intensities."""

    @property
    def settings(self) -> tuple[float, ...]:
        return (_constant(self.kind),)

    def evidence(self, values: "ndarray", overlaps: "ndarray", samples: int) -> "ndarray":
        return (values - self.chance).clip(0) * overlaps**0.5


@dataclass(frozen=True)
class Metric:
    """A measure as users choose it."""

    measure: Measure
    meaning: str
    """Completes the sentence "NAME is ..." in the help."""
    deforms: bool = False
    """Whether the deformable model takes it."""
    stitches: bool = True
    """Whether it compares the views of a mosaic."""


METRICS = {
    "mi": Metric(MutualInformation(), "mutual information", deforms=True),
    "nmi": Metric(MutualInformation(normalised=True), "normalised mutual information", deforms=True),
    "lncc": Metric(LocalCorrelation(), "local correlation", deforms=True),
    "lc2": Metric(
        LocalCorrelation(gradient_magnitude=True), "for ultrasound against MR or CT", deforms=True, stitches=False
    ),
    "ssd": Metric(Moments("SQUARED_DIFFERENCE", -1 / 6), "squared differences, for scans of one kind"),
    "sad": Metric(Moments("ABSOLUTE_DIFFERENCE", -1 / 3), "absolute differences, for scans of one kind"),
    "ncc": Metric(Moments("CORRELATION"), "correlation, for scans of one kind"),
    "cr": Metric(Moments("CORRELATION_RATIO"), "the correlation ratio"),
}
MEASURES = {name: metric.measure for name, metric in METRICS.items()}
