"""The structures of one scan, from a label map or a structure set, as regions of any grid."""

import re
from dataclasses import replace

import numpy as np

from ..errors import InputError
from ..geometry.boxes import box_of, index_of, labelled_boxes
from ..geometry.kinds import guess_kind
from ..geometry.structures import Structures
from ..geometry.volume import Volume, checked_volume
from ..transforms.base import Transform
from ..transforms.resampling import resample
from .agreement import VoxelRegion

Labels = tuple[Volume | Structures, Volume | Structures]
"""Of the fixed and of the moving scan."""

_MOST_LABELS = 4096
_SURELY_LABELS = 128
"""With more values than this, they must form regions."""


class LabelMap:
    """A volume with one whole number for each structure, and 0 around them."""

    def __init__(self, labels: Volume, side: str) -> None:
        voxels = checked_volume(labels, f"{side} labels").array
        values = _label_values(voxels, side)
        if len(values) > _SURELY_LABELS and guess_kind(labels) != "labels":
            raise _not_labels(side)
        if voxels.dtype.kind in "fb" and values[0] > 0:
            # Many tools save labels as floats, which take several times as long.
            narrow = np.empty(voxels.shape, np.min_scalar_type(int(values[-1])))
            for index, plane in enumerate(voxels):
                narrow[index] = np.nan_to_num(plane)
            voxels = narrow
        self.grid = Volume(voxels, labels.ijk_to_ras, kind="labels")
        self.values = [str(int(value)) for value in values]
        named = _segment_names(labels)
        self.names = [named.get(value, "") for value in self.values]

    def regions(self, grid: Volume, transform: Transform | None, device: str) -> list[VoxelRegion | None]:
        """Each structure on the grid, by nearest voxel."""
        place = box_of(self.grid, grid) if transform is None else None
        if place is not None and place.min() >= 0 and (place[1] <= grid.size).all():
            voxels, first = self.grid.array, place[0]
        else:
            voxels, first = resample(self.grid, transform, grid, interpolation="labels", device=device).array, 0
        boxes = labelled_boxes(voxels)
        return [
            VoxelRegion(grid, boxes[value] + first, voxels[index_of(boxes[value])] == value) if value in boxes else None
            for value in map(int, self.values)
        ]


class StructureSet:
    """Structures that may overlap or be contours. Points and lines are left aside."""

    def __init__(self, structures: Structures, side: str, scan: Volume | None) -> None:
        solid = tuple(each for each in structures if each.region is not None and not each.fault)
        if not solid:
            raise InputError(f"None of the {side} structures has a volume.", public="A structure set is empty.")
        self._structures = replace(structures, members=solid)
        self.grid = structures.grid or scan or self._structures.mask()
        self.values = [str(each.number) for each in solid]
        self.names = self._structures.names

    def regions(self, grid: Volume, transform: Transform | None, device: str) -> list[VoxelRegion | None]:
        from ..masks.carrying import carry_structures

        structures = self._structures
        if transform is not None:
            structures = carry_structures(structures, transform, like=grid, form="voxels", device=device)
        parts = (structure.on(grid) for structure in structures)
        return [VoxelRegion(grid, *part) if part and part[1].any() else None for part in parts]


Labelled = LabelMap | StructureSet


def label_pair(labels: Labels, fixed: Volume | None, moving: Volume | None) -> tuple[Labelled, Labelled]:
    if not isinstance(labels, tuple | list) or len(labels) != 2:
        raise InputError("Give the labels as a pair: (fixed_labels, moving_labels).")
    first, second = (
        StructureSet(each, side, scan) if isinstance(each, Structures) else LabelMap(each, side)
        for each, side, scan in zip(labels, ("fixed", "moving"), (fixed, moving), strict=True)
    )
    return first, second


def _label_values(voxels: np.ndarray, side: str) -> np.ndarray:
    """The values other than 0 and NaN, in order."""
    found = np.zeros(0, voxels.dtype)
    for plane in voxels:
        # Only where a run of equal voxels starts can a new value appear.
        line = plane.ravel()
        starts = np.append(line[1:][line[1:] != line[:-1]], line[0])
        found = np.union1d(found, starts[(starts != 0) & (starts == starts)])
        if len(found) > _MOST_LABELS or (found.dtype.kind == "f" and (found % 1 != 0).any()):
            raise _not_labels(side)
    if not found.size:
        raise InputError(f"The {side} labels are empty.", public="A label map is empty.")
    return found


def _not_labels(side: str) -> InputError:
    return InputError(
        f"The {side} labels hold fractions or very many values, as a scan does. Give a label map.",
        public="A scan was given in place of labels.",
    )


def _segment_names(labels: Volume) -> dict[str, str]:
    """By label value, from the header of one of Slicer's segmentations."""
    header = dict(labels.segments)
    segments = (found[1] for key in header if (found := re.fullmatch(r"(Segment\d+)_LabelValue", key)))
    return {header[f"{segment}_LabelValue"].strip(): header.get(f"{segment}_Name", "") for segment in segments}
