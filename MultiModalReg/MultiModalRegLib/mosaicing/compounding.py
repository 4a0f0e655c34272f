"""Compounding aligned views into one volume, by one backward warp on the device."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..compute import Buffer, DeviceChoice, Workspace, run_on
from ..compute.device import stored_record, stored_type, teams_for_rows
from ..compute.progress import Progress
from ..compute.source import constant, record, rows, struct
from ..errors import InputError
from ..geometry.matrices import affine, map_points, nearest_orthogonal
from ..geometry.morphology import dilated
from ..geometry.volume import MAX_VOXELS, Volume
from ..preparation.pyramid import Level
from ..preparation.ultrasound import Footprint
from ..transforms.base import Transform
from ..transforms.fields import Field
from ..transforms.linear import LinearTransform, as_linear
from ..transforms.warps import as_one_warp

_SLAB_VOXELS = 1 << 25


def mosaic_grid(
    footprints: Sequence[Footprint], to_views: Sequence[Transform], spacing: str | float
) -> tuple[np.ndarray, np.ndarray]:
    """The matrix of a grid around all fans, and the lowest and highest voxel (views, 2, 3) that each view reaches.

    Its voxels continue the first view's, unless that is sheared.
    """
    ijk_to_ras = np.linalg.inv(as_linear(to_views[0]).matrix) @ footprints[0].scan.volume.ijk_to_ras
    spacing_mm = np.linalg.norm(ijk_to_ras[:3, :3], axis=0)
    axes = nearest_orthogonal(ijk_to_ras[:3, :3] / spacing_mm)
    ijk_to_ras[:3, :3] = axes * (spacing_mm if spacing == "auto" else float(spacing))
    spans = np.array([_span(each, to_view, ijk_to_ras) for each, to_view in zip(footprints, to_views, strict=True)])
    low = np.floor(spans[:, 0].min(axis=0))
    check_size(np.ceil(spans[:, 1].max(axis=0)) - low + 1, _voxel_type(footprints))
    return ijk_to_ras @ affine(shift=low), (spans - low).round(6)


def check_size(size: np.ndarray, dtype: np.dtype) -> None:
    voxels = math.prod(map(float, size))
    if voxels > MAX_VOXELS or voxels * dtype.itemsize > _memory_bytes() / 2:
        raise InputError(
            f"The mosaic is too large for memory: {' x '.join(f'{n:.0f}' for n in size)} voxels would take "
            f"{voxels * dtype.itemsize / 1e9:.1f} GB. Choose a larger spacing, or fewer views."
        )


def _memory_bytes() -> float:
    # Windows has no such call, and refuses an allocation that it cannot serve.
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else math.inf


def _voxel_type(footprints: Sequence[Footprint]) -> np.dtype:
    return stored_type(np.result_type(*{each.scan.volume.array.dtype for each in footprints}))


def _span(footprint: Footprint, to_view: Transform, ijk_to_ras: np.ndarray) -> np.ndarray:
    """The lowest and highest grid coordinates of a view's measured voxels."""
    cell_to_ras, from_ras = footprint.scan.frame_to_ras @ footprint.fan.cell_to_frame, np.linalg.inv(ijk_to_ras)
    if not isinstance(to_view, LinearTransform):
        cells = map_points(from_ras, to_view.inverse()(map_points(cell_to_ras, footprint.fan.rim.T)))
        # A cell's whole diagonal, since the cells at the rim may be stretched.
        margin = np.linalg.norm(cell_to_ras[:3, :3]) * np.linalg.norm(from_ras[:3, :3], axis=1)
        return np.array([cells.min(axis=0) - margin, cells.max(axis=0) + margin])
    ras_to_grid = from_ras @ np.linalg.inv(to_view.matrix)
    to_grid = ras_to_grid @ cell_to_ras
    cells = to_grid[:3, :3] @ footprint.fan.rim + to_grid[:3, 3:]
    margin = np.abs(to_grid[:3, :3]).sum(axis=1)
    box = map_points(ras_to_grid, footprint.scan.volume.corners_ras)
    low = np.maximum(cells.min(axis=1) - margin, box.min(axis=0) + 0.5)
    high = np.minimum(cells.max(axis=1) + margin, box.max(axis=0) - 0.5)
    return np.array([low, high]).round(6)


def compound(
    footprints: Sequence[Footprint],
    to_views: Sequence[Transform],
    blend: str,
    spacing: str | float,
    device: str,
    report: Progress,
) -> Volume:
    """``to_views`` map the mosaic's RAS to each view's. The blend ``coverage`` counts the views at each voxel."""
    ijk_to_ras, spans = mosaic_grid(footprints, to_views, spacing)
    size, depths = np.ceil(spans[:, 1].max(axis=0)).astype(int) + 1, spans[..., 2]
    first = footprints[0].scan
    fill = 0.0 if blend == "coverage" or first.padding is None or math.isnan(first.padding) else first.padding
    try:
        result = np.empty(size[::-1], np.uint16 if blend == "coverage" else _voxel_type(footprints))
    except MemoryError:
        raise InputError("The mosaic is too large for the free memory. Choose a larger spacing.") from None

    def work(workspace: Workspace, _: DeviceChoice) -> None:
        slices = max(1, _SLAB_VOXELS // result[0].size)
        for start in range(0, len(result), slices):
            report(start / len(result), "Compounding")
            slab = result[start : start + slices]
            # Only this slab and the views that reach into it are on the device.
            with workspace.filling(slab) as out:
                near = np.flatnonzero((depths[:, 1] >= start - 1) & (depths[:, 0] <= start + slices)).tolist()
                slab_to_ras, clearances = ijk_to_ras @ affine(shift=(0, 0, start)), _Clearances(workspace)
                layers = [_layer(workspace, footprints[n], to_views[n], slab_to_ras, blend, clearances) for n in near]
                _launch(workspace, layers, blend, fill, out)

    run_on(device, work)
    report(1, "Compounding")
    patients = {each.scan.volume.patient_id for each in footprints}
    volume = Volume(
        result, ijk_to_ras, patient_id=patients.pop() if len(patients) == 1 else "", oriented=first.volume.oriented
    )
    return volume if blend == "coverage" else replace(volume, modality="US", padding=fill)


def compound_levels(
    workspace: Workspace, like: Level, levels: Sequence[Level], between: Sequence[Transform] | np.ndarray
) -> Level:
    """Partial compounding: the mean of some levels on the grid of another, from whose frame ``between`` maps."""
    layers = []
    for level, to_level in zip(levels, between, strict=True):
        bend, out_to_frame = _split(workspace, to_level, like.ijk_to_frame)
        to_source = rows(np.linalg.inv(level.ijk_to_frame) @ out_to_frame)
        layers.append(
            record("Layer", source=stored_record(level.voxels), bend=bend, out_to_source=to_source, padding=-1)
        )
    out = workspace.empty(like.voxels.shape, np.int16)
    _launch(workspace, layers, "mean", -1, out)
    return replace(like, voxels=out)


def _launch(workspace: Workspace, layers: list[np.ndarray], blend: str, fill: float, out: Buffer) -> None:
    workspace.launch(
        "compound",
        math.prod(-(-extent // constant("BRICK")) for extent in out.shape),
        layers=workspace.upload(np.array(layers or [record("Layer")], struct("Layer"))),
        count=len(layers),
        blend=constant(f"BLEND_{blend.upper()}"),
        fill=fill,
        out=stored_record(out),
    )


def clearance(workspace: Workspace, region: np.ndarray) -> Buffer:
    """For each cell of a region, its distance from the nearest cell outside, in the kernels' steps."""
    out, (slices, lines, length) = workspace.empty(region.shape, np.int16), region.shape
    room = workspace.upload(region.astype(np.int16))
    workspace.launch(
        "clearance", teams_for_rows(slices * lines, length), 3, region=room, size=region.shape[::-1], out=out
    )
    return out


class _Clearances:
    """Views of one probe mostly have the very same fan, whose clearance is then found once."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._known: dict[tuple[tuple[int, ...], bytes], Buffer] = {}

    def __call__(self, region: np.ndarray) -> Buffer:
        if (key := (region.shape, region.tobytes())) not in self._known:
            self._known[key] = clearance(self._workspace, region)
        return self._known[key]


def _split(
    workspace: Workspace, to_view: Transform | np.ndarray, out_to_mm: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The way from the output's voxels to a view: the kernel's ``LayerBend``, and the matrix that follows it."""
    if isinstance(to_view, np.ndarray | LinearTransform):
        return record("LayerBend"), (to_view if isinstance(to_view, np.ndarray) else to_view.matrix) @ out_to_mm
    warp = as_one_warp(to_view, "SPLINE")
    assert warp is not None
    before = warp.before @ out_to_mm
    shift_to_out = affine(np.linalg.inv(before[:3, :3]))
    longest_mm = np.sqrt(np.einsum("...c,...c", warp.numbers, warp.numbers).max())
    if not longest_mm:
        return record("LayerBend"), warp.after @ before
    bend = record(
        "LayerBend",
        field=Field(workspace.borrow(warp.numbers), warp.lattice_to_ras).record,
        out_to_lattice=rows(np.linalg.inv(warp.lattice_to_ras) @ before),
        shift_to_out=rows(shift_to_out),
        reach=longest_mm * np.linalg.norm(shift_to_out[:3, :3], 2),
    )
    return bend, warp.after @ before


def _layer(
    workspace: Workspace,
    footprint: Footprint,
    to_view: Transform,
    out_to_mosaic: np.ndarray,
    blend: str,
    clearances: _Clearances,
) -> np.ndarray:
    scan, fan = footprint.scan, footprint.fan
    bend, out_to_ras = _split(workspace, to_view, out_to_mosaic)
    to_cells = np.linalg.inv(scan.frame_to_ras @ fan.cell_to_frame) @ out_to_ras
    if bend["reach"] and scan.mask is None:
        # An outermost cell can hold a few voxels of the fan without counting as inside.
        margin = math.ceil(bend["reach"] * np.linalg.norm(to_cells[:3, :3], axis=1).max()) + 2
        reached = np.pad(fan.inside, margin)
        for _ in range(margin):
            reached = dilated(reached)
        bend["reached"], bend["out_to_reached"] = workspace.stored(reached), rows(affine(shift=[margin] * 3) @ to_cells)
    layer = record(
        "Layer",
        source=workspace.stored(scan.volume.array),
        bend=bend,
        out_to_source=rows(np.linalg.inv(scan.volume.ijk_to_ras) @ out_to_ras),
        padding=scan.padding,
        fan=record("Level", voxels=clearances(fan.inside), size=fan.inside.shape[::-1], frame_to_ijk=rows(to_cells)),
    )
    if blend == "feather":
        layer["clear"] = clearances(footprint.clear)
    if blend == "incidence" and fan.beams is not None:
        layer["echoes"] = workspace.upload(fan.echoes.astype(np.int16))
        layer["cell_to_beam"] = rows(affine(shift=-fan.beams.origin) @ fan.cell_to_frame)
        layer["slope_to_beam"] = rows(affine(np.linalg.inv(fan.cell_to_frame[:3, :3]).T))
    return layer
