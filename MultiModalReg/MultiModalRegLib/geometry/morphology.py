"""Regions of small boolean grids. These take a fraction of the time that importing scipy.ndimage does."""

import numpy as np


def eroded(region: np.ndarray) -> np.ndarray:
    """The cells whose 26 neighbours all belong to the region."""
    core = region[:-2] & region[1:-1] & region[2:]
    core = core[:, :-2] & core[:, 1:-1] & core[:, 2:]
    result = np.zeros_like(region)
    result[1:-1, 1:-1, 1:-1] = core[..., :-2] & core[..., 1:-1] & core[..., 2:]
    return result


def dilated(region: np.ndarray) -> np.ndarray:
    """The cells that belong to the region or have one of it among their 26 neighbours."""
    for axis in range(3):
        early, late = (slice(None),) * axis + (slice(-1),), (slice(None),) * axis + (slice(1, None),)
        grown = region.copy()
        grown[late] |= region[early]
        grown[early] |= region[late]
        region = grown
    return region


def between(region: np.ndarray, axis: int) -> np.ndarray:
    """The cells that have some of the region on both sides along an axis."""
    onward = np.logical_or.accumulate(region, axis)
    return onward & np.flip(np.logical_or.accumulate(np.flip(region, axis), axis), axis)


def enclosed(region: np.ndarray) -> np.ndarray:
    """The cells that have some of the region on both sides along each axis."""
    return between(region, 0) & between(region, 1) & between(region, 2)
