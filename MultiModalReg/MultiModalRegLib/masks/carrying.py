"""Carrying structures through a transform onto another scan."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from ..compute.progress import CancelCallback, Progress, ProgressCallback
from ..errors import InputError
from ..geometry.boxes import box_of, cropped, grid_in, index_of, marked_box, shared_box
from ..geometry.contours import Contours
from ..geometry.matrices import affine, map_points
from ..geometry.polygons import FULL, ranges, starts_of
from ..geometry.slabs import slabs_around
from ..geometry.structures import Structure, Structures, checked_structures
from ..geometry.volume import Volume, checked_volume
from ..transforms.base import Transform
from ..transforms.linear import as_transform
from .cover import Passage
from .levels import Edge, Rim, share_out

FORMS = ("contours", "voxels")
_ON_A_SLICE = 0.02
_PIXELS_AT_LEAST = 32
_PROBES = 200


def carry_structures(
    structures: Structures,
    transform: Transform | np.ndarray | None = None,
    *,
    like: Volume,
    form: str | None = None,
    device: str = "auto",
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
) -> Structures:
    """The structures on the scan ``like``. As for ``resample``, ``transform`` maps that scan's RAS to theirs.

    ``form`` is ``contours`` on the scan's slices, or its ``voxels``; by default the form that they have. What lands
    outside the scan is cut off.
    """
    structures = checked_structures(structures).select()
    checked_volume(like, "reference volume")
    if form is None:
        form = "contours" if structures.format == "RTSTRUCT" else "voxels"
    if form not in FORMS:
        raise InputError(f"form must be {' or '.join(map(repr, FORMS))}, not {form!r}.")
    passage = Passage(as_transform(transform), like, device)
    report = Progress(progress, cancel)
    regions: list[Volume | Contours | None] = []
    neighbours: dict[int, dict[int, Rim]] = defaultdict(dict)
    layers = structures.layers() if form == "voxels" and _are_voxels(structures) else range(len(structures))
    for index, structure in enumerate(structures):
        report(index / len(structures), "Carrying structures")
        carried = _carried(structure, passage, form)
        if isinstance(carried, Edge):
            neighbours[layers[index]][index] = rim = Rim.of(carried, like)
            carried = Volume(rim.inside, carried.cover.ijk_to_ras)
        regions.append(carried)
    for rims in neighbours.values():
        if len(rims) > 1:
            share_out(list(rims.values()))

    back = passage.transform.inverse() if any(structure.lines for structure in structures) else passage.transform
    members = tuple(
        replace(
            structure,
            region=cropped(region.array, region.ijk_to_ras) if isinstance(region, Volume) else region,
            lines=tuple(map(back, structure.lines)),
            frame="",
        )
        for structure, region in zip(structures, regions, strict=True)
    )
    report(1, "Carrying structures")
    format = "RTSTRUCT" if form == "contours" else "SEG" if structures.format else ""
    return replace(structures, members=members, grid=like, format=format)


def cut_off(structures: Structures, transform: Transform | np.ndarray | None, like: Volume) -> list[str]:
    """The names of the structures that reach more than a voxel beyond the scan when they are carried to it."""
    probes = {structure: _outermost(structure.region) for structure in structures if structure.region is not None}
    if not probes:
        return []
    landed = as_transform(transform).inverse()(np.concatenate(list(probes.values())))
    ijk = map_points(np.linalg.inv(like.ijk_to_ras), landed)
    outside = ((ijk < -1.5) | (ijk > like.size + 0.5)).any(axis=1)
    parts = np.split(outside, np.cumsum([len(points) for points in probes.values()])[:-1])
    return [structure.name for structure, part in zip(probes, parts, strict=True) if part.any()]


def _are_voxels(structures: Structures) -> bool:
    return structures.grid is not None and not any(isinstance(each.region, Contours) for each in structures)


def _carried(structure: Structure, passage: Passage, form: str) -> Volume | Contours | Edge | None:
    """The region on the passage's grid. Voxels that had to be interpolated are left as an edge, to be shared out."""
    region = structure.region
    if isinstance(region, Contours):
        # Few programs know contours that cancel, so those are traced anew.
        if not (region.xor and form == "contours") and (kept := _kept_contours(region, passage)) is not None:
            if not len(kept.planes):
                return None
            if form == "contours":
                return kept
            part = replace(structure, region=kept).on(passage.grid)
            return part and Volume(part[1], grid_in(passage.grid, part[0]).ijk_to_ras)
        if not region.thickness_known:
            region = replace(region, slabs=slabs_around(region.slabs[:, 1], passage.grid.spacing_mm[2]))
        source = region.cover()
    elif region is None:
        return None
    elif form == "voxels" and (same := _kept_voxels(region, passage)) is not None:
        return same
    elif structure.fractional and form == "voxels":
        return passage.cover(region)
    else:
        source = replace(region, array=region.array > FULL // 2) if structure.fractional else region

    cover = passage.cover(source, _tracing_pixel_mm(source, isinstance(region, Volume)) if form == "contours" else None)
    if cover is None or (box := marked_box(cover.array)) is None:
        return None
    cover = Volume(np.ascontiguousarray(cover.array[index_of(box)]), grid_in(cover, box).ijk_to_ras)
    volume_mm3 = None
    if passage.matrix is not None and passage.holds(region.corners_ras):
        volume_mm3 = 1000 * replace(structure, region=region).volume_ml / abs(np.linalg.det(passage.matrix))
    edge = Edge(cover, volume_mm3)
    return edge.contours() if form == "contours" else edge


def _kept_contours(region: Contours, passage: Passage) -> Contours | None:
    """The contours point by point, if each plane lands on one slice of the grid."""
    if passage.matrix is None:
        return None
    moved = region.moved(np.linalg.inv(passage.matrix))
    slices = moved.slices_in(passage.grid)
    if slices is None or np.abs(slices[:, 1] - np.rint(slices[:, 1])).max() > _ON_A_SLICE:
        return None
    if region.thickness_known and np.abs(np.abs(slices[:, 2] - slices[:, 0]) - 1).max() > 5 * _ON_A_SLICE:
        return None
    numbers = np.rint(slices[region.planes, 1])
    contours = np.flatnonzero((numbers >= 0) & (numbers < passage.grid.size[2]))
    contours = contours[np.argsort(numbers[contours], kind="stable")]
    counts = np.diff(region.starts)[contours]
    heights = np.repeat(region.slabs[region.planes[contours], 1], counts)
    points = np.column_stack([region.points[ranges(region.starts[contours], counts)], heights])
    pixels = map_points(np.linalg.solve(passage.grid.ijk_to_ras, moved.to_ras), points)[:, :2]
    used, planes = np.unique(numbers[contours], return_inverse=True)
    return Contours(pixels, starts_of(counts), planes, slabs_around(used, 1.0), passage.grid.ijk_to_ras, region.xor)


def _kept_voxels(region: Volume, passage: Passage) -> Volume | None:
    """The voxels as they are, if each lands on a voxel of the grid."""
    if passage.matrix is None:
        return None
    box = box_of(Volume(region.array, np.linalg.solve(passage.matrix, region.ijk_to_ras)), passage.grid)
    if box is None or (within := shared_box(box, np.array([(0, 0, 0), passage.grid.size]))) is None:
        return None
    return Volume(region.array[index_of(within - box[0])], passage.grid.ijk_to_ras @ affine(shift=within[0]))


def _tracing_pixel_mm(source: Volume, stepped: bool) -> float:
    """As fine as the source's slices, and finer where that has so few voxels that their corners matter."""
    pixel_mm = float(np.median(source.spacing_mm))
    across_mm = float(np.median(source.size * source.spacing_mm))
    return max(min(pixel_mm, across_mm / _PIXELS_AT_LEAST), pixel_mm / 4) if stepped else pixel_mm


def _outermost(region: Volume | Contours) -> np.ndarray:
    """Some RAS points all over the surface of a region, with those of its first and last slice."""
    if isinstance(region, Contours):
        picks = np.linspace(0, len(region.points) - 1, _PROBES).astype(int)
        planes = region.planes[np.searchsorted(region.starts, picks, "right") - 1]
        return map_points(region.to_ras, np.column_stack([region.points[picks], region.slabs[planes, 1]]))
    points = []
    for k in np.unique(np.linspace(0, len(region.array) - 1, _PROBES // 8).astype(int)):
        plane = region.array[k] != 0
        for lines, order in ((plane, (0, 1)), (plane.T, (1, 0))):
            for line in np.flatnonzero(lines.any(axis=1))[[0, -1]] if plane.any() else ():
                points.append([*np.array([lines[line].argmax(), line])[list(order)], k])
    return map_points(region.ijk_to_ras, points)
