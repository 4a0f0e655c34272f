"""The patient in a CT, as against the couch, holders and other objects, which stay when the patient moves."""

import numpy as np

from ..geometry.matrices import affine
from ..geometry.morphology import between, dilated, eroded
from ..geometry.volume import Volume

_CELLS = 96
"""Along the volume's longest side. A couch's top and a holder are under five of them thick."""
_TISSUE_HU, _OBJECT_HU, _AIR_HU = -400, -700, -950
_LEAST_OBJECTS = 0.01
"""As a share of the body. Less cannot outvote it."""


def find_body(volume: Volume) -> Volume | None:
    """A coarse mask of the patient with a margin, if there are objects outside it."""
    cell_mm = (volume.size * volume.spacing_mm).max() / _CELLS
    steps = np.maximum(np.rint(cell_mm / volume.spacing_mm), 1).astype(int)
    cells = volume.array[tuple(slice(step // 2, None, step) for step in steps[::-1])]
    tissue = cells > _TISSUE_HU
    # The border of the grid does not erode what it cuts.
    core = eroded(eroded(np.pad(tissue, 2, "edge")))[2:-2, 2:-2, 2:-2]
    if not core.any():
        return None
    body = dilated(dilated(core))
    for _ in range(3):
        body |= dilated(body) & tissue  # Back along a nose or an ear.
    body = dilated(body | between(body, 0) | between(body, 1) | between(body, 2))
    outside = cells[~body]
    objects = np.count_nonzero(outside > _OBJECT_HU)
    # Without air outside, the rest is lung that the field of view cuts.
    if objects < _LEAST_OBJECTS * np.count_nonzero(body) or np.count_nonzero(outside < _AIR_HU) < outside.size / 4:
        return None
    body = np.pad(body, 1, "edge")
    return Volume(body, volume.ijk_to_ras @ affine(np.diag(steps), steps // 2 - steps))
