"""A constant that surrounds what a scan shows: outside an extracted organ, a body's contour or a field of view.

Its edge may be anatomy or a mere cut. A round edge is an outline, which helps wherever the other scan has it too.
A flat one is where the scanner or a program stopped, and what lies beyond it was not measured.
"""

from dataclasses import dataclass

import numpy as np

from ..geometry.background import FEWEST_VALUES, border_value, has_flat_faces
from ..geometry.matrices import affine
from ..geometry.volume import Volume

Box = tuple[slice, slice, slice]

_PROBES_ACROSS = 48
LEAST_SURROUND = 0.45
"""Of the volume. An ellipsoid leaves 48% of its box empty, and a scanner's round field of view 21%."""
_EDGE_VOXELS, _EDGE_BRIGHTNESS = 2, 0.25
"""So far inside, an extracted organ is that bright. A thresholded background ends in noise."""
_MARGIN = 0.08
"""Of the content's extent, kept around an outline so that both its sides are seen."""
_CUT_AREA, _CUT_DROP = 0.2, 0.4
"""A cut is a slice with that share of the largest one's content, whose neighbour has under that share of its own."""


@dataclass(frozen=True, eq=False)
class Surround:
    value: float
    outline: bool
    """Whether its edge is round."""
    box: Box
    """Around the content, with a margin except at cuts."""
    cuts: Box
    """Beyond this, the surround was not measured."""
    content_mm3: float

    def measured(self, volume: Volume) -> Volume | None:
        """A mask of what counts in ``box``, if that is not all of it."""
        if self.box == self.cuts:
            return None
        mask = volume.array[self.box] != self.value
        inner = zip(self.cuts, self.box, strict=True)
        mask[tuple(slice(cut.start - span.start, cut.stop - span.start) for cut, span in inner)] = True
        return Volume(mask, volume.ijk_to_ras @ affine(shift=[span.start for span in self.box[::-1]]))


def find_surround(volume: Volume, bundles: list[np.ndarray], ct: bool) -> Surround | None:
    """``bundles`` are the volume's probe lines. Measured air is noisy, so in a ``ct`` any constant was put there."""
    value = border_value(bundles)
    if value is None or np.mean([np.mean(lines == value) for lines in bundles]) < LEAST_SURROUND:
        return None
    if not (ct or edge_brightness(bundles, value, _EDGE_VOXELS) > _EDGE_BRIGHTNESS):
        return None
    if len(np.unique(bundles[0][::5])) < FEWEST_VALUES:
        return None  # A drawn phantom or a label map, whose every edge is sharp.
    spans, cuts = [], []
    for axis in range(3):
        slices = np.moveaxis(volume.array, axis, 0)
        rows, columns = (-(-count // _PROBES_ACROSS) for count in slices.shape[1:])
        areas = (slices[:, rows // 2 :: rows, columns // 2 :: columns] != value).mean(axis=(1, 2))
        if np.count_nonzero(areas) < 2:
            return None
        (first, first_cut), (after, after_cut) = _leading(areas), _leading(areas[::-1])
        spans.append(slice(first, len(areas) - after))
        cuts.append(slice(first_cut, len(areas) - after_cut))
    outline = not has_flat_faces([each != value for each in bundles])
    content_mm3 = areas.mean() * volume.array.size * abs(np.linalg.det(volume.ijk_to_ras))
    return Surround(value, outline, (spans[0], spans[1], spans[2]), (cuts[0], cuts[1], cuts[2]), content_mm3)


def edge_brightness(bundles: list[np.ndarray], surround: float, depth: int) -> float:
    """What lines show so many voxels after they leave the surround, as a share of what tissue shows."""
    entered, content = [], []
    for lines in bundles:
        inside = lines != surround
        content.append(lines[inside][::8])
        for way, marked in ((lines, inside), (lines[:, ::-1], inside[:, ::-1])):
            entries = marked.argmax(axis=1)
            usable = np.flatnonzero((entries > 0) & (entries + depth < way.shape[1]))
            entered.append(way[usable, entries[usable] + depth])
    edges, tissue = (np.sort(np.abs(np.concatenate(each) - surround)) for each in (entered, content))
    edges, tissue = edges[np.isfinite(edges)], tissue[np.isfinite(tissue)]
    return float(edges[len(edges) // 2] / tissue[3 * len(tissue) // 4]) if edges.size and tissue.size else 0.0


def _leading(areas: np.ndarray) -> tuple[int, int]:
    """How many of the first slices can be dropped, and in how many the surround was not measured."""
    filled = np.flatnonzero(areas)
    first = int(filled[0])
    large = int(np.argmax(areas >= _CUT_AREA * areas.max()))
    if large and areas[large - 1] < _CUT_DROP * areas[large]:
        return first, large
    dropped = max(first - int(np.ceil(_MARGIN * np.ptp(filled))), 0)
    return dropped, dropped
