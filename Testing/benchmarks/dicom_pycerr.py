"""Have pyCERR, a radiotherapy toolkit, read our DICOM registration objects. Needs ``pip install pycerr``.

python Testing/benchmarks/dicom_pycerr.py FIXED MOVING

Both are folders of classic DICOM slices, with the fixed ones axial. Exits non-zero if pyCERR disagrees.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from cerr import plan_container
from cerr.dcm_export import reg_iod
from cerr.registration import register

import MultiModalRegLib as mmr


def image_of(plan, index, scratch):
    plan.scan[index].saveNii(str(scratch / "scan.nii.gz"))
    return mmr.read_volume(scratch / "scan.nii.gz")


def rigid_difference(plan, fixed, moving, scratch):
    """Between the volumes that pyCERR resamples through our object and we through the transform, over the range."""
    transform = mmr.register(fixed, moving).transform
    mmr.write_dicom_registration(transform, scratch / "rigid.dcm", fixed=fixed, moving=moving)
    plan_container.loadDcmReg(str(scratch / "rigid.dcm"), plan)
    register.warpScanRigid(plan, 0, plan, 1, plan.deform[-1])
    theirs = image_of(plan, len(plan.scan) - 1, scratch)
    ours, reverse = (mmr.resample(moving, each, like=theirs).array for each in (transform, transform.inverse()))
    return [np.abs(theirs.array - array.astype(float)).mean() / np.ptp(moving.array) for array in (ours, reverse)]


def field_difference_mm(plan, fixed, moving, scratch):
    """Between the fields that pyCERR reads from our object, and from its own export of ITK's field for our file."""
    transform = mmr.register(fixed, moving, model="deformable").transform
    transform.save(scratch / "warp.h5")
    mmr.write_dicom_registration(transform, scratch / "ours.dcm", fixed=fixed, moving=moving, spacing_mm=4)
    (grid,) = pydicom.dcmread(scratch / "ours.dcm").DeformableRegistrationSequence[1].DeformableRegistrationGridSequence
    place = list(grid.GridDimensions), list(grid.ImagePositionPatient), list(grid.GridResolution)
    field = sitk.TransformToDisplacementField(sitk.ReadTransform(scratch / "warp.h5"), sitk.sitkVectorFloat64, *place)
    sitk.WriteImage(field, scratch / "field.mha")
    reg_iod.createFromDVFFile(0, 1, str(scratch / "field.mha"), str(scratch / "theirs.dcm"), plan)
    ours, theirs = (
        plan_container.loadDcmReg(str(scratch / name), plan).deform[-1] for name in ("ours.dcm", "theirs.dcm")
    )
    assert ours.deformParams == theirs.deformParams
    assert np.allclose(ours.imagePositionPatientV, theirs.imagePositionPatientV)
    return np.abs(ours.dvfMatrix - theirs.dvfMatrix).max(), np.abs(ours.dvfMatrix).max()


def main(folders):
    plan = plan_container.loadDcmDir(folders[1], {}, plan_container.loadDcmDir(folders[0]))
    fixed, moving = map(mmr.read_volume, folders)
    with tempfile.TemporaryDirectory() as scratch:
        difference, reverse = rigid_difference(plan, fixed, moving, Path(scratch))
        difference_mm, largest_mm = field_difference_mm(plan, fixed, moving, Path(scratch))
    print(f"Rigid: the volumes differ by {difference:.3%} of the range; with the inverse, by {reverse:.3%}.")
    print(f"Deformable: the fields differ by {difference_mm:.2g} mm at most, and reach {largest_mm:.0f} mm.")
    return int(difference > reverse / 10 or difference_mm > 0.01)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:3]))
