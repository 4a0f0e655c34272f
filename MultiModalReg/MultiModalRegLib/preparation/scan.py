"""A volume as a registration sees it: which voxels count, and their range."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from ..errors import InputError
from ..geometry.background import AIR_HU, measured, padding_value, probe_indices, probe_lines
from ..geometry.headers import mask_doubts
from ..geometry.matrices import affine, map_points, nearest_orthogonal
from ..geometry.volume import Volume, checked_volume
from .modality import modality_of
from .surround import Surround, find_surround

MIN_SLICES = 2
_MIN_VOXELS = 64
_ENOUGH_PROBES = 1000
_NATIVE_BENDING = 0.6
_MOST_OVERSAMPLING = 4


@dataclass(frozen=True, eq=False)
class Scan:
    name: str
    volume: Volume
    modality: str
    """DICOM's code, such as CT, MR, PT or US."""
    modality_guessed: bool
    padding: float | None
    mask: Volume | None
    """Of booleans, cut to its content."""
    masked: bool
    """Whether that is the user's. Otherwise it leaves out the surround beyond a cut."""
    surround: Surround | None
    box: tuple[slice, slice, slice]
    """The part of the array that may count."""
    values: np.ndarray
    """A sample of the voxels that count."""
    size_mm: float
    """The side of a cube as large as the voxels that count, leaving aside a vast empty surround."""
    spacing_mm: float
    """The middle one of the three spacings that the content resolves, so that thick slices do not count."""
    interpolated_share: float
    """Of its slices, the share that is a mere blend of their neighbours."""
    frame_to_ras: np.ndarray
    """A rigid frame that moves with the voxels, at their centre. Work in it does not depend on the header's pose."""
    body: Volume | None = None
    """A mask outside which the voxels are taken for air."""

    @property
    def ultrasound(self) -> bool:
        return self.modality == "US"

    @property
    def emission(self) -> bool:
        """Whether it shows a tracer's uptake, whose extent changes without any tissue moving."""
        return self.modality in ("PT", "NM")

    @cached_property
    def ijk_to_frame(self) -> np.ndarray:
        return np.linalg.inv(self.frame_to_ras) @ self.volume.ijk_to_ras

    @property
    def corners_mm(self) -> np.ndarray:
        """The corners of ``box`` in the scan's frame."""
        ends = [(span.start - 0.5, span.stop - 0.5) for span in self.box[::-1]]
        return map_points(self.ijk_to_frame, list(product(*ends)))


def examine(
    volume: Volume, name: str, mask: Volume | None = None, padding: str | float = "auto", modality: str = "auto"
) -> Scan:
    """Check that a volume can be registered. ``padding`` is ``auto``, ``none`` or a value."""
    checked_volume(volume, f"{name} volume")
    if volume.size.min() < MIN_SLICES:
        raise InputError(f"The {name} volume is a single slice, of shape {volume.array.shape}. Give the whole series.")
    bundles = probe_lines(volume.array)
    guessed = modality == "auto" and not volume.modality
    modality = modality_of(volume, bundles) if modality == "auto" else modality
    surround = None if modality == "US" or padding == "none" else find_surround(volume, bundles, modality == "CT")
    value = _padding(volume, bundles, padding, modality, surround)
    box, masked = _whole(volume), mask is not None
    if mask is not None:
        checked_volume(mask, f"{name} mask")
        doubts = [f"Its mask is in doubt. {doubt}" for doubt in mask_doubts(volume, mask)]
        volume = replace(volume, doubts=(*volume.doubts, *doubts)) if doubts else volume
        mask = trimmed_mask(mask, f"{name} mask")
        box = _box_around(mask, volume, name)
    elif surround is not None:
        box, mask = surround.box, None if value == surround.value else surround.measured(volume)
    ijk, values, share = _probe(volume, box, value, mask, every=False)
    if len(values) < _ENOUGH_PROBES or values.min() == values.max():
        ijk, values, share = _probe(volume, box, value, mask, every=True)
    where = " inside its mask" if masked else ""
    if len(values) < _MIN_VOXELS:
        raise InputError(
            f"The {name} volume is empty or too small: {len(values)} voxels{where} are neither NaN nor padding, "
            f"and {_MIN_VOXELS} are needed."
        )
    if values.min() == values.max():
        raise InputError(
            f"The {name} volume is constant{where}: every voxel is {values[0]:g}, so nothing can be aligned."
        )
    linear = volume.ijk_to_ras[:3, :3]
    axes = nearest_orthogonal(linear)
    frame_to_ras = affine(axes * np.linalg.det(axes).round(), map_points(volume.ijk_to_ras, ijk.mean(axis=1)))
    voxels = min(share * volume.array[box].size, 8 * _content_voxels(ijk, values))
    size_mm = np.cbrt(min(voxels * abs(np.linalg.det(linear)), 2.5 * surround.content_mm3 if surround else np.inf))
    spacing_mm = float(np.sort(volume.spacing_mm * [_oversampling(lines) for lines in bundles[::-1]])[1])
    return Scan(
        name=name,
        volume=volume,
        modality=modality,
        modality_guessed=guessed,
        padding=value,
        mask=mask,
        masked=masked,
        surround=surround,
        box=box,
        values=values,
        size_mm=float(size_mm),
        spacing_mm=spacing_mm,
        interpolated_share=_interpolated_share(bundles[0]),
        frame_to_ras=frame_to_ras,
    )


def _padding(
    volume: Volume, bundles: list[np.ndarray], option: str | float, modality: str, surround: Surround | None
) -> float | None:
    if option != "auto":
        return None if option == "none" else float(option)
    if modality == "US":
        return fan_padding(volume)
    if volume.padding is None and surround is not None and surround.value > AIR_HU - 100:
        return None if surround.outline else surround.value
    return padding_value(volume, bundles)


def fan_padding(volume: Volume) -> float:
    """Around an ultrasound fan lies the declared padding, or the value that half the corners share, or else zero."""
    if volume.padding is not None:
        return volume.padding
    values, counts = np.unique(volume.array[np.ix_(*[[0, -1]] * 3)], return_counts=True, equal_nan=False)
    return float(values[counts.argmax()]) if counts.max() >= 4 else 0.0


def _interpolated_share(lines: np.ndarray) -> float:
    """The share of the slices across these lines at which they all run straight on. Noise bends a measured one."""
    with np.errstate(invalid="ignore", over="ignore"):
        slopes = np.diff(lines)
        straight = np.nansum(np.abs(np.diff(slopes)), axis=0) < 0.1 * np.nansum(np.abs(slopes[:, 1:]), axis=0)
    return np.count_nonzero(straight) / lines.shape[1]


def _oversampling(lines: np.ndarray) -> float:
    """By about how much voxels along these lines were interpolated from coarser ones, whose slopes they continue."""
    with np.errstate(invalid="ignore", over="ignore"):
        slopes = np.diff(lines[::4])
        bends = np.nansum(np.abs(np.diff(slopes)))
        ratio = np.nansum(np.abs(slopes)) / bends if 0 < bends < np.inf else 0
    return float(np.clip(_NATIVE_BENDING * ratio, 1, _MOST_OVERSAMPLING))


def _content_voxels(ijk: np.ndarray, values: np.ndarray) -> float:
    """The size of a box that spreads as widely as the voxels that stand out."""
    weights = np.square(values.astype(np.float64) - np.partition(values, len(values) // 2)[len(values) // 2])
    weights = np.minimum(weights, weights.mean())
    weights /= weights.sum()
    places = ijk.astype(np.float64)
    return float(np.sqrt(12 * np.abs(np.square(places) @ weights - np.square(places @ weights)) + 1).prod())


def _whole(volume: Volume) -> tuple[slice, slice, slice]:
    k, j, i = (slice(0, count) for count in volume.array.shape)
    return k, j, i


def trimmed_mask(mask: Volume, name: str) -> Volume:
    """A mask as booleans, cut to its content."""
    inside = checked_volume(mask, name).array != 0
    if mask.array.dtype.kind == "f":
        inside &= ~np.isnan(mask.array)
    slices = np.flatnonzero(inside.any(axis=(1, 2)))
    if not slices.size:
        raise InputError(f"The {name} is empty. Mark its region with non-zero voxels, or leave it out.")
    plane = inside[slices[0] : slices[-1] + 1].any(axis=0)
    spans = [slices, np.flatnonzero(plane.any(axis=1)), np.flatnonzero(plane.any(axis=0))]
    cut = np.ascontiguousarray(inside[tuple(slice(span[0], span[-1] + 1) for span in spans)])
    return Volume(cut, mask.ijk_to_ras @ affine(shift=[span[0] for span in spans[::-1]]))


def _box_around(mask: Volume, volume: Volume, name: str) -> tuple[slice, slice, slice]:
    corners = map_points(np.linalg.inv(volume.ijk_to_ras), mask.corners_ras)
    first = np.maximum(np.ceil(corners.min(axis=0) - 1e-6), 0)
    end = np.minimum(np.floor(corners.max(axis=0) + 1e-6) + 1, volume.size)
    if (end <= first).any():
        cause = " ".join(volume.doubts) or "Does it belong to the other volume?"
        raise InputError(f"The {name} mask lies outside the {name} volume. {cause}")
    if (end - first).min() < MIN_SLICES:
        raise InputError(f"The {name} mask covers a single slice of the {name} volume. Extend it to several.")
    i, j, k = (slice(int(a), int(b)) for a, b in zip(first, end, strict=True))
    return k, j, i


def _probe(
    volume: Volume, box: tuple[slice, slice, slice], padding: float | None, mask: Volume | None, every: bool
) -> tuple[np.ndarray, np.ndarray, float]:
    """Positions (3, n) and values of some voxels that count, and the share of the box that counts.

    With ``every``, no voxel is passed over, so sparse content is found and its extremes are among the values.
    """
    part = volume.array[box]
    origin = np.array([[span.start] for span in box])

    def counted(kji: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = part[tuple(kji)]
        ijk = (kji + origin)[::-1]
        keep = measured(values, padding)
        if mask is not None:
            to_mask = np.linalg.inv(mask.ijk_to_ras) @ volume.ijk_to_ras
            nearest = np.floor(to_mask[:3, :3] @ ijk + to_mask[:3, 3:] + 0.5).astype(np.intp)
            keep &= ((nearest >= 0) & (nearest < mask.size[:, None])).all(axis=0)
            keep[keep] = mask.array[tuple(nearest[::-1, keep])]
        return ijk[:, keep], values[keep].astype(np.float32)

    if not every:
        probes = probe_indices(part.shape)
        ijk, values = counted(probes)
        return ijk, values, len(values) / probes.shape[1]
    found, total = [], 0
    for k, plane in enumerate(part):
        j, i = np.nonzero(measured(plane, padding))
        ijk, values = counted(np.stack([np.full_like(j, k), j, i]))
        total += len(values)
        if len(values):
            keep = [*range(0, len(values), -(-len(values) // _ENOUGH_PROBES)), values.argmin(), values.argmax()]
            keep = sorted(set(keep))
            found.append((ijk[:, keep], values[keep]))
    if not found:
        return np.empty((3, 0)), np.empty(0), 0.0
    return np.hstack([ijk for ijk, _ in found]), np.hstack([values for _, values in found]), total / part.size
