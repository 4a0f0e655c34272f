"""Spatial Registration and Deformable Spatial Registration objects, in the fixed series' frame of reference."""

import warnings
from collections.abc import Callable

import numpy as np
from pydicom import Dataset
from pydicom.uid import DeformableSpatialRegistrationStorage, SpatialRegistrationStorage

from ...errors import InputError
from ...geometry.matrices import affine, map_points
from ...geometry.volume import Volume
from ..files import LPS_SIGNS, FilePath
from .frames import normal_of
from .objects import code, decimals, item, new_series, reference, save_object
from .source import Source, source_of

_USUAL_NODES = 2**21
_MOST_NODES = 2**27
_NODES_AT_ONCE = 2**18
_IDENTITY = ("125021", "Frame of Reference Identity")
_CONTENT_BASED = ("125024", "Image Content-based Alignment")


def write_matrix(matrix_ras: np.ndarray, path: FilePath, fixed: Volume, moving: Volume) -> None:
    """Write a map from fixed to moving RAS. DICOM stores its inverse, which carries the moving series to the fixed."""
    sources = source_of(fixed, "fixed"), source_of(moving, "moving")
    flip = affine(np.diag(LPS_SIGNS))
    matrices = np.eye(4), flip @ np.linalg.inv(matrix_ras) @ flip
    with warnings.catch_warnings(action="ignore"):
        dataset = _start(SpatialRegistrationStorage, "Registration", *sources)
        dataset.RegistrationSequence = [
            item(
                FrameOfReferenceUID=source.tags.FrameOfReferenceUID,
                ReferencedImageSequence=_images(source),
                MatrixRegistrationSequence=[
                    item(MatrixSequence=_matrix(matrix), RegistrationTypeCodeSequence=code(*method))
                ],
            )
            for source, matrix, method in zip(sources, matrices, (_IDENTITY, _CONTENT_BASED), strict=True)
        ]
        save_object(dataset, path)


def write_field(
    fixed_to_moving: Callable[[np.ndarray], np.ndarray],
    path: FilePath,
    fixed: Volume,
    moving: Volume,
    spacing_mm: float | None = None,
) -> None:
    """Write a map of RAS points as displacements on a grid that covers the fixed volume.

    The displacements hold the whole map, so a reader that ignores the object's two matrices is right too.
    """
    sources = source_of(fixed, "fixed"), source_of(moving, "moving")
    grid = _sampled(fixed_to_moving, fixed, spacing_mm)
    with warnings.catch_warnings(action="ignore"):
        dataset = _start(DeformableSpatialRegistrationStorage, "Deformable registration", *sources)
        dataset.DeformableRegistrationSequence = [
            item(
                SourceFrameOfReferenceUID=source.tags.FrameOfReferenceUID,
                ReferencedImageSequence=_images(source),
                RegistrationTypeCodeSequence=code(*method),
            )
            for source, method in zip(sources, (_IDENTITY, _CONTENT_BASED), strict=True)
        ]
        deformed = dataset.DeformableRegistrationSequence[1]
        deformed.PreDeformationMatrixRegistrationSequence = _matrix(np.eye(4))
        deformed.DeformableRegistrationGridSequence = [grid]
        deformed.PostDeformationMatrixRegistrationSequence = _matrix(np.eye(4))
        save_object(dataset, path)


def _start(kind: str, description: str, fixed: Source, moving: Source) -> Dataset:
    dataset = new_series(kind, "REG", f"{description} for research use", study=fixed, frame=fixed)
    dataset.SeriesDate, dataset.SeriesTime = dataset.ContentDate, dataset.ContentTime
    dataset.ContentLabel = "REGISTRATION"
    dataset.ContentDescription = " to ".join(source.tags.get("Modality", "OT") for source in (moving, fixed))
    dataset.ContentCreatorName = None

    studies: dict[str, dict[str, dict[tuple[str, str], list[int]]]] = {}
    for source in (fixed, moving):  # They may be two time points of one series.
        series = studies.setdefault(source.tags.StudyInstanceUID, {})
        series.setdefault(source.tags.SeriesInstanceUID, {}).update(source.images)
    for study, series in studies.items():
        references = [
            item(SeriesInstanceUID=uid, ReferencedInstanceSequence=[reference(*image) for image in images])
            for uid, images in series.items()
        ]
        if study == dataset.StudyInstanceUID:
            dataset.ReferencedSeriesSequence = references
        else:
            other = item(StudyInstanceUID=study, ReferencedSeriesSequence=references)
            dataset.StudiesContainingOtherReferencedInstancesSequence = [other]
    return dataset


def _images(source: Source) -> list[Dataset]:
    return [reference(*image, frames) for image, frames in source.images.items()]


def _matrix(matrix_lps: np.ndarray) -> list[Dataset]:
    linear = matrix_lps[:3, :3]
    rigid = np.allclose(linear.T @ linear, np.eye(3), rtol=0, atol=1e-5) and np.linalg.det(linear) > 0
    return [
        item(
            FrameOfReferenceTransformationMatrixType="RIGID" if rigid else "AFFINE",
            FrameOfReferenceTransformationMatrix=decimals(matrix_lps.ravel()),
        )
    ]


def _sampled(fixed_to_moving: Callable[[np.ndarray], np.ndarray], fixed: Volume, spacing_mm: float | None) -> Dataset:
    # DICOM's grid is orthogonal and right-handed, which that of a tilted gantry or a mosaic is not.
    along = fixed.ijk_to_ras[:3, 0] / fixed.spacing_mm[0]
    normal = normal_of(fixed.ijk_to_ras[:3, :2].T)
    axes = np.column_stack([along, np.cross(normal, along), normal])
    corners = fixed.corners_ras @ axes
    extent_mm = np.ptp(corners, axis=0)
    if spacing_mm is None:
        spacing_mm = max(fixed.spacing_mm.min(), np.cbrt(extent_mm.prod() / _USUAL_NODES))
    elif not 0 < spacing_mm < np.inf or (extent_mm / spacing_mm + 2).prod() > _MOST_NODES:
        raise InputError(f"spacing_mm must be positive and give at most {_MOST_NODES:,} nodes, but is {spacing_mm}.")
    size = np.ceil(extent_mm / spacing_mm).astype(int) + 1
    ijk_to_ras = affine(axes * spacing_mm, axes @ corners.min(axis=0))

    vectors = np.empty((size.prod(), 3), "<f4")
    for first in range(0, len(vectors), _NODES_AT_ONCE):
        nodes = np.arange(first, min(first + _NODES_AT_ONCE, len(vectors)))
        points = map_points(ijk_to_ras, np.column_stack(np.unravel_index(nodes, size, order="F")))
        vectors[first : first + len(nodes)] = (fixed_to_moving(points) - points) * LPS_SIGNS
    return item(
        ImagePositionPatient=decimals(ijk_to_ras[:3, 3] * LPS_SIGNS),
        ImageOrientationPatient=decimals((axes.T[:2] * LPS_SIGNS).ravel()),
        GridDimensions=size.tolist(),
        GridResolution=[float(spacing_mm)] * 3,
        VectorGridData=vectors.tobytes(),
    )
