"""From a stack of frames to a volume in which every slice lies where its own tags put it."""

import numpy as np

from ...errors import InputError
from ...geometry.matrices import affine
from ...geometry.volume import Volume
from ..files import LPS_SIGNS
from ..voxels import check_voxel_count, rescaled
from .frames import Frame
from .slices import evenly_spaced, lattice_size, shifted
from .source import remember
from .stacks import Stack

_HARMLESS_OFFSET_PIXELS = 0.1
_IDENTIFYING = ("PatientName", "PatientBirthDate", "AccessionNumber")
_SPACING_GUESSED = (
    "It gives no positions and no spacing for its slices, so their thickness was taken for their spacing."
)


def assemble(stack: Stack) -> Volume:
    if stack.damage:
        raise stack.damage
    frames, heights = _one_for_each_place(stack)
    first = frames[0]
    guesses = {frame.guess for frame in frames}
    if "pixel size" in guesses:
        raise InputError(
            "It states no pixel size, or different ones for the regions of an image. Export it with its Pixel Spacing "
            "or with one ultrasound region.",
            public="It does not state its pixel size.",
        )
    check_voxel_count(len(frames), *first.shape)
    voxels, padding = _values(frames)

    # The slice axis runs from the first position to the last, so gantry tilt becomes shear and needs no resampling.
    positions = np.array([frame.position for frame in frames]) - first.position
    heights = heights - heights[0]
    off_axis = (positions - np.outer(heights / heights[-1], positions[-1])) @ np.linalg.pinv(first.steps)
    for k in np.flatnonzero(np.abs(off_axis).max(axis=1) > _HARMLESS_OFFSET_PIXELS):
        voxels[k] = shifted(voxels[k], off_axis[k, ::-1], padding)
    if not lattice_size(heights, [len(heights)]):
        voxels = evenly_spaced(voxels, heights, np.array([frame.thickness_mm for frame in frames]), padding)
    ijk_to_lps = affine(np.column_stack([*first.steps, positions[-1] / (len(voxels) - 1)]), first.position)
    ijk_to_ras = affine(np.diag(LPS_SIGNS)) @ ijk_to_lps
    return Volume(
        voxels,
        ijk_to_ras,
        padding=padding,
        modality=str(first.get("Modality") or ""),
        patient_id=str(first.get("PatientID") or "").strip(),
        identifiers=tuple(str(first.get(keyword) or "") for keyword in _IDENTIFYING),
        oriented=first.oriented,
        doubts=(_SPACING_GUESSED,) if guesses - {None} else (),
        source=remember(frames, ijk_to_ras),
    )


def _one_for_each_place(stack: Stack) -> tuple[list[Frame], np.ndarray]:
    """Drop slices that were exported twice. Different slices in one place are an error."""
    frames, heights, repeated = stack.frames, stack.heights_mm, stack.repeated
    unplaced = [frame for frame in frames if not frame.oriented]
    if 0 < len(unplaced) < len(frames):
        raise InputError(f"{unplaced[0].file.path.name} has no position, unlike other slices. Export the series again.")
    if repeated[1:].all() and len(unplaced) > 1:
        raise InputError("Its images have no positions and no slice spacing, as in a film. Export a volume instead.")
    if repeated[1:].all():
        raise InputError(
            "The series shows a single slice, not a volume. Give a folder with the whole series.",
            public="It is a single slice, not a volume.",
        )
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
        needed = sorted({frames[k].stored_index for k in indices})
        pixels = frames[indices[0]].file.pixels(needed)
        planes = dict(zip(needed, pixels, strict=True))
        if not stored.size:
            stored = np.zeros((len(frames), *frames[0].shape), pixels.dtype.newbyteorder("="))
        stored = stored.astype(np.result_type(stored, pixels), copy=False)
        for k in indices:
            stored[k] = frames[k].pixels_in(planes[frames[k].stored_index])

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
