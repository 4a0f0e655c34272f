"""Compare what we read from real DICOM with the reference files beside it.

    python Testing/benchmarks/dicom_references.py DATA

DATA holds ``dicom/`` (C. Rorden's dcm_qa sets, with dcm2niix's NIfTI files) and ``sarcoma/``. A series without a
reference is compared with each slice's own position tags and pixels. Exits non-zero on any mismatch.
"""

import sys
from pathlib import Path

import nibabel
import numpy as np
import pydicom
from scipy.ndimage import map_coordinates

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import map_points

TOLERANCE_MM = 0.01
TOLERANCE_OF_RANGE = 1e-5
INTERPOLATED_TOLERANCE_OF_RANGE = 1e-3


def against_reference(volume, values, ijk_to_ras):
    """The largest distance from a reference voxel to ours, and the largest difference as a share of the range."""
    points = map_points(ijk_to_ras, np.indices(values.shape).reshape(3, -1).T)
    ijk = np.rint(map_points(np.linalg.inv(volume.ijk_to_ras), points)).astype(int)
    if values.size != volume.array.size or (ijk < 0).any() or (ijk >= volume.size).any():
        return np.inf, np.inf
    distance = np.linalg.norm(map_points(volume.ijk_to_ras, ijk) - points, axis=1).max()
    return distance, np.abs(volume.array[tuple(ijk.T[::-1])] - values.ravel()).max() / np.ptp(values)


def against_tags(volume, folder):
    """The largest offset of a slice within its plane, and the largest mean difference at a slice's true position."""
    distances, differences = [], []
    for path in folder.iterdir():
        tags = pydicom.dcmread(path)
        values = tags.pixel_array * float(tags.get("RescaleSlope", 1)) + float(tags.get("RescaleIntercept", 0))
        steps = np.array(tags.ImageOrientationPatient).reshape(2, 3) * np.array(tags.PixelSpacing)[::-1, None]
        pixels = np.indices(values.shape).reshape(2, -1).T[:, ::-1]
        ijk = map_points(np.linalg.inv(volume.ijk_to_ras), (tags.ImagePositionPatient + pixels @ steps) * (-1, -1, 1))
        ours = map_coordinates(volume.array, ijk.T[::-1], output=float, order=1, mode="nearest")
        distances.append(np.abs((ijk[:, :2] - pixels) * volume.spacing_mm[:2]).max())
        differences.append(np.abs(ours - values.ravel()).mean())
    return max(distances), max(differences) / np.ptp(volume.array.astype(float))


def references_in(paths):
    for image in map(nibabel.load, sorted(paths)):
        values = image.get_fdata()
        yield from ((point, image.affine) for point in np.moveaxis(values.reshape(*values.shape[:3], -1), 3, 0))


def comparisons(data):
    for case in sorted(path for path in (data / "dicom").iterdir() if path.is_dir()):
        volumes = [mmr.read_volume(case, key) for key in mmr.list_series(case)]
        references = list(references_in(case.glob("*.nii")))
        if not references:
            yield case.name, *against_tags(volumes[0], case / "dicom"), INTERPOLATED_TOLERANCE_OF_RANGE
            continue
        references *= len(volumes) // len(references)  # The transfer syntaxes all hold one volume.
        for n, (volume, reference) in enumerate(zip(volumes, references, strict=True), 1):
            yield f"{case.name} {n}", *against_reference(volume, *reference), TOLERANCE_OF_RANGE
    for folder in sorted(path for path in data.glob("sarcoma/*/*") if path.is_dir()):
        name, volume = f"{folder.parent.name} {folder.name}", mmr.read_volume(folder)
        yield f"{name} tags", *against_tags(volume, folder), TOLERANCE_OF_RANGE
        for reference in references_in(folder.parent.glob(f"{folder.name}_reference.nii.gz")):
            yield name, *against_reference(volume, *reference), TOLERANCE_OF_RANGE


def main(data):
    passed = []
    for name, distance, difference, tolerance in comparisons(data):
        passed.append(distance <= TOLERANCE_MM and difference <= tolerance)
        print(f"{name:28} {distance:9.5f} mm  {difference:9.2e} of the range  {'ok' if passed[-1] else 'MISMATCH'}")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
