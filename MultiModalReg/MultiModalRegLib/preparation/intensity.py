"""Robust intensity scaling."""

from dataclasses import dataclass

import numpy as np

from ..compute.source import constant

_TAIL = 0.002


@dataclass(frozen=True)
class Curve:
    """Scaled intensities at even steps from ``low`` to ``high``; values beyond are clipped."""

    low: float
    high: float
    knots: np.ndarray


def intensity_curve(values: np.ndarray, equalised: float) -> Curve:
    """Halfway between linear scaling and histogram equalisation, for a sample of a volume's values.

    Linear scaling alone squeezes CT's soft tissue, or all of PET but its hot spots, into a bin or two.
    Equalisation alone spends most bins on the noise of the background.
    """
    ordered = np.sort(values.astype(np.float64))
    cut = int(_TAIL * len(ordered))
    if ordered[cut] < ordered[-1 - cut]:
        ordered = ordered[cut : len(ordered) - cut]
    low, high = ordered[0], ordered[-1]
    linear = np.linspace(0, 1, constant("CURVE_KNOTS") + 1)
    # Each distinct value is a step in the ranks, and a common one, such as a flat background, a tall step.
    starts = np.flatnonzero(np.diff(ordered, prepend=-np.inf))
    counts = np.minimum(np.diff(starts, append=len(ordered)), 0.02 * len(ordered))
    ranks = np.cumsum(counts) - counts / 2
    even = np.interp(low + linear * (high - low), ordered[starts], (ranks - ranks[0]) / (ranks[-1] - ranks[0]))
    knots = constant("BRIGHTEST") * ((1 - equalised) * linear + equalised * even)
    return Curve(float(low), float(high), knots.astype(np.float32))
