"""From a stack of frames to a volume in which every slice lies where its own tags put it."""

import numpy as np

from ...errors import InputError
from ...geometry.matrices import affine
from ...geometry.volume import Volume
from ..files import LPS_SIGNS
from ..voxels import check_voxel_count, rescaled
from .frames import Frame
from .stacks import SAME_PLACE_MM, Stack, is_even

_WIDEST_BRIDGED_GAP = 3.5
"""In usual slice spacings: up to two missing slices in a row are interpolated. Wider gaps count as not measured."""
_FINEST_SUBDIVISION = 4
_HARMLESS_OFFSET_PIXELS = 0.1


def assemble(stack: Stack) -> Volume:
    if stack.damage:
        raise stack.damage
    frames, heights = _one_for_each_place(stack)
    first = frames[0]
    check_voxel_count(len(frames), *first.shape)
    voxels, padding = _values(frames)

    # The slice axis runs from the first position to the last, so gantry tilt becomes shear and needs no resampling.
    positions = np.array([frame.position for frame in frames]) - first.position
    heights = heights - heights[0]
    off_axis = (positions - np.outer(heights / heights[-1], positions[-1])) @ np.linalg.pinv(first.steps)
    for k in np.flatnonzero(np.abs(off_axis).max(axis=1) > _HARMLESS_OFFSET_PIXELS):
        voxels[k] = _shifted(voxels[k], off_axis[k, ::-1], padding)
    if not is_even(heights):
        voxels = _evenly_spaced(voxels, heights, np.array([frame.thickness_mm for frame in frames]), padding)
    ijk_to_lps = affine(np.column_stack([*first.steps, positions[-1] / (len(voxels) - 1)]), first.position)
    return Volume(
        voxels,
        affine(np.diag(LPS_SIGNS)) @ ijk_to_lps,
        padding=padding,
        modality=str(first.get("Modality") or ""),
        patient_id=str(first.get("PatientID") or "").strip(),
        oriented=all(frame.oriented for frame in frames),
    )


def _one_for_each_place(stack: Stack) -> tuple[list[Frame], np.ndarray]:
    """Drop slices that were exported twice. Different slices in one place are an error."""
    frames, heights = stack.frames, stack.heights_mm
    if np.ptp(heights) < SAME_PLACE_MM:
        raise InputError("The series shows a single slice, not a volume. Give a folder with the whole series.")
    repeated = np.diff(heights, prepend=-np.inf) < SAME_PLACE_MM
    for k in np.flatnonzero(repeated):
        if not np.array_equal(*_values(frames[k - 1 : k + 1])[0]):
            raise InputError(
                f"{frames[k - 1].file.path.name} and {frames[k].file.path.name} show different images at the same "
                "position, and no tag tells their volumes apart. Put the files of one volume in a folder of their own."
            )
    return [frames[k] for k in np.flatnonzero(~repeated)], heights[~repeated]


def _values(frames: list[Frame]) -> tuple[np.ndarray, float | None]:
    """The rescaled voxels, and the one value that all padding has among them."""
    slots: dict[object, list[int]] = {}
    for k, frame in enumerate(frames):
        slots.setdefault(frame.file, []).append(k)
    stored = np.empty(0, np.uint8)
    for indices in slots.values():
        pixels = frames[indices[0]].file.pixels()
        if not stored.size:
            stored = np.zeros((len(frames), *frames[0].shape), pixels.dtype.newbyteorder("="))
        stored = stored.astype(np.result_type(stored, pixels), copy=False)
        for k in indices:
            stored[k] = frames[k].pixels_in(pixels)

    ranges = {k: ends for k, frame in enumerate(frames) if (ends := _padding_range(frame))}
    values = [value * frames[k].slope + frames[k].intercept for k in ranges for value in ranges[k]]
    # Padding that is a range, or is scaled differently in each slice, is gathered at its lowest value.
    scattered = ranges if len(set(values)) > 1 else {}
    masks = {k: (low <= stored[k]) & (stored[k] <= high) for k, (low, high) in scattered.items()}
    voxels = rescaled(stored, [frame.slope for frame in frames], [frame.intercept for frame in frames])
    if not values:
        return voxels, None
    padding = min(values)
    if voxels.dtype.kind == "f":
        padding = float(voxels.dtype.type(padding))
    elif not np.iinfo(voxels.dtype).min <= padding <= np.iinfo(voxels.dtype).max:
        held = [voxels[k][mask].min() for k, mask in masks.items() if mask.any()]
        if not held:
            return voxels, None
        padding = float(min(held))
    for k, mask in masks.items():
        voxels[k][mask] = padding
    return voxels, padding


def _padding_range(frame: Frame) -> list[int]:
    """The lowest and highest stored value that mean "not measured"; empty if none is declared."""
    declared = [frame.get(keyword) for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    if not isinstance(declared[0], int):
        return []
    # Scanners confuse the signed and the unsigned form of these tags; the pixels decide.
    lowest = -(2**15) if frame.get("PixelRepresentation") else 0
    values = [(value - lowest) % 2**16 + lowest for value in declared if isinstance(value, int)]
    return [min(values), max(values)]


def _shifted(plane: np.ndarray, offset: np.ndarray, padding: float | None) -> np.ndarray:
    from scipy.ndimage import shift

    result = shift(plane, offset, order=1, mode="nearest")
    if padding is not None:
        result[shift((plane == padding).astype(np.float32), offset, order=1, mode="nearest") > 1e-3] = padding
    return result


def _evenly_spaced(
    voxels: np.ndarray, heights: np.ndarray, thicknesses: np.ndarray, padding: float | None
) -> np.ndarray:
    """Interpolate between slices at their true heights. Where slices are only missing, the others keep their values."""
    gaps = np.diff(heights)
    usual = np.quantile(gaps, 0.5, method="lower")
    finest = max(gaps.min(), usual / _FINEST_SUBDIVISION)
    # Counting steps gap by gap keeps the rounding of the position tags from adding up.
    multiples = np.rint(gaps / finest)
    on_lattice = multiples.min() > 0 and np.abs(gaps / finest - multiples).max() < 0.1
    count = int(multiples.sum() if on_lattice else np.rint(heights[-1] / finest)) + 1
    check_voxel_count(count, *voxels.shape[1:])
    reach = np.maximum(usual, np.maximum(thicknesses[:-1], thicknesses[1:]))
    unmeasured = gaps > _WIDEST_BRIDGED_GAP * reach
    needs_nan = padding is None and unmeasured.any()
    result = np.empty((count, *voxels.shape[1:]), np.result_type(voxels, np.float32) if needs_nan else voxels.dtype)

    targets, step = np.linspace(0, heights[-1], count, retstep=True)
    for plane, height in zip(result, targets, strict=True):
        k = min(int(np.searchsorted(heights, height, "right")) - 1, len(gaps) - 1)
        share = (height - heights[k]) / gaps[k]
        nearest, distance = voxels[k + round(share)], min(share, 1 - share) * gaps[k]
        if distance <= min(0.1 * step, 0.1) or (unmeasured[k] and distance <= reach[k] / 2):
            plane[:] = nearest
        elif unmeasured[k]:
            plane[:] = np.nan if padding is None else padding
        else:
            blend = voxels[k] * np.float32(1 - share) + voxels[k + 1] * np.float32(share)
            plane[:] = blend if result.dtype.kind == "f" else np.rint(blend)
            if padding is not None:  # Blending padding with tissue would make values that are neither.
                np.copyto(plane, nearest, where=(voxels[k] == padding) | (voxels[k + 1] == padding))
    return result
