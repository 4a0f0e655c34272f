"""Writing RT Dose objects."""

import warnings
from collections.abc import Callable

import numpy as np
from pydicom import Dataset
from pydicom.datadict import tag_for_keyword
from pydicom.uid import ImplicitVRLittleEndian, RTDoseStorage

from ...errors import InputError
from ...geometry.volume import Volume, checked_volume
from ..files import LPS_SIGNS, FilePath
from .frames import normal_of
from .objects import decimals, item, new_series, save_object, slice_axes, take_over, text
from .source import Source, source_of

_MOST_VOXELS = 2**31 - 1

PointMap = Callable[[np.ndarray], np.ndarray]


def write_dose(dose: Volume, path: FilePath, *, fixed: Volume, transform: PointMap | None = None) -> None:
    """Write a dose that was resampled into the space of the DICOM series ``fixed`` as an RT Dose object.

    A dose that was read from such an object keeps its unit, type and plan. Any other counts as physical dose in gray.
    Given the ``transform`` that carried it, the object says whether that was rigid.
    """
    checked_volume(dose, "dose")
    frame = source_of(fixed, "fixed")
    original = dose.source if isinstance(dose.source, Source) else None
    if original and original.tags.get("Modality") != "RTDOSE":
        raise InputError("The volume is a scan, not a dose. Write it with write_dicom_series.")
    unmoved = original and original.frame != frame.frame and np.allclose(original.ijk_to_ras, dose.ijk_to_ras)
    if unmoved and transform is None and not np.allclose(dose.ijk_to_ras, fixed.ijk_to_ras):
        raise InputError("The dose is still on its own grid. Give resample(dose, transform, like=fixed).")
    axes = slice_axes(dose)
    gray, first_lps, step_mm = _upright(dose, axes)
    if gray.size > _MOST_VOXELS:
        raise InputError("The dose would take more than the 4 GB that DICOM allows. Use a coarser grid.")

    with warnings.catch_warnings(action="ignore"):
        dataset = _header(original, frame, transform and _is_rigid(transform, dose))
        dataset.update(
            item(
                ImagePositionPatient=decimals(first_lps),
                ImageOrientationPatient=decimals(axes.ravel()),
                PixelSpacing=decimals(dose.spacing_mm[1::-1]),
                SliceThickness=decimals([step_mm])[0],
                GridFrameOffsetVector=decimals(np.round(step_mm * np.arange(len(gray)), 6)),
                FrameIncrementPointer=tag_for_keyword("GridFrameOffsetVector"),
                NumberOfFrames=len(gray),
                Rows=gray.shape[1],
                Columns=gray.shape[2],
            )
        )
        _set_pixels(dataset, gray)
        save_object(dataset, path, ImplicitVRLittleEndian)


def _is_rigid(transform: PointMap, grid: Volume) -> bool:
    """Whether points all over the grid keep their distances."""
    points = np.random.default_rng(0).dirichlet(np.full(8, 0.5), 100) @ grid.corners_ras
    before, after = (np.linalg.norm(each[:, None] - each, axis=2) for each in (points, transform(points)))
    return bool(np.abs(after - before).max() < 0.01)


def _upright(dose: Volume, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The voxels as a stack that rises along its normal, with its first LPS position and its step.

    A dose grid cannot lean as the slices of a tilted gantry do, so those are shifted onto a wider one.
    """
    pixel_steps = axes * dose.spacing_mm[:2, None]
    gray, first, step = dose.array, dose.ijk_to_ras[:3, 3] * LPS_SIGNS, dose.ijk_to_ras[:3, 2] * LPS_SIGNS
    if step @ normal_of(axes) < 0:
        gray, first, step = gray[::-1], first + (len(gray) - 1) * step, -step
    offsets = np.outer(np.arange(len(gray)), step @ np.linalg.pinv(pixel_steps))
    if np.abs(offsets).max() > 0.01:
        from scipy.ndimage import shift

        lowest = np.floor(offsets.min(axis=0))
        columns, rows = np.ceil(offsets.max(axis=0) - lowest).astype(int)
        gray = np.pad(np.nan_to_num(gray.astype(np.float32)), [(0, 0), (0, rows), (0, columns)])
        for plane, offset in zip(gray, offsets - lowest, strict=True):
            plane[:] = shift(plane, offset[::-1], order=1, mode="grid-constant")
        first = first + lowest @ pixel_steps
    return gray, first, float(step @ normal_of(axes))


def _header(original: Source | None, frame: Source, rigid: bool | None) -> Dataset:
    name = original.tags.get("SeriesDescription", "dose") if original else "dose"
    dataset = new_series(RTDoseStorage, "RTDOSE", text(f"Registered {name}"), study=frame, frame=frame)
    del dataset.Laterality
    dataset.update(item(OperatorsName=None, DoseUnits="GY", DoseType="PHYSICAL", DoseSummationType="PLAN"))
    if original:
        take_over(dataset, original, "RTDOSE")
    if not dataset.get("ReferencedRTPlanSequence") and not dataset.get("ReferencedTreatmentRecordSequence"):
        dataset.DoseSummationType = "OTHER"  # The other values demand a plan to refer to.
    dataset.DoseComment = "Carried by registration. For research use."
    if rigid is not None:
        dataset.SpatialTransformOfDose = "RIGID" if rigid else "NON_RIGID"
        dataset.ReferencedSpatialRegistrationSequence = []
    return dataset


def _set_pixels(dataset: Dataset, gray: np.ndarray) -> None:
    ends = np.array([(plane.min(), plane.max()) for plane in map(_finite, gray)], float)
    signed = dataset.DoseType == "ERROR"
    if ends.min() < -0.05 * ends.max() and not signed:  # Less than that is the ringing of cubic interpolation.
        raise InputError("The dose has negative values, which DICOM allows only for a difference of doses.")
    # Sixteen bits resolve 80 Gy to about 1 mGy. Not every program reads 32.
    pixels = np.empty(gray.shape, "<i2" if signed else "<u2")
    limits = np.iinfo(pixels.dtype)
    (dataset.DoseGridScaling,) = decimals([np.abs(ends).max() / limits.max or 1])
    for stored, plane in zip(pixels, gray, strict=True):
        stored[:] = np.rint(_finite(plane) / float(dataset.DoseGridScaling)).clip(limits.min, limits.max)
    dataset.update(
        item(
            SamplesPerPixel=1,
            PhotometricInterpretation="MONOCHROME2",
            BitsAllocated=16,
            BitsStored=16,
            HighBit=15,
            PixelRepresentation=int(signed),
        )
    )
    dataset.add_new("PixelData", "OW", pixels.tobytes())


def _finite(plane: np.ndarray) -> np.ndarray:
    return plane if np.isfinite(plane).all() else np.nan_to_num(plane, posinf=0, neginf=0)
