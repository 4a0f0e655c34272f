"""SimpleITK reads the saved transform, and resamples through it as we do."""

import numpy as np
import pytest
import SimpleITK as sitk
from Testing.compute.fixtures import centred, deformation, motion, texture
from Testing.registration.cases import warped, warped_result

import MultiModalRegLib as mmr

FLIP = np.array([-1.0, -1.0, 1.0])
TRANSFORMS = {
    "linear": lambda: mmr.LinearTransform(motion(2, 2) @ np.diag([1.1, 1, 0.9, 1])),
    "deformable": deformation,
    "fitted inverse": lambda: deformation().inverse().fitted,
}


def image_of(volume):
    image = sitk.GetImageFromArray(volume.array)
    image.SetSpacing(volume.spacing_mm.tolist())
    image.SetOrigin((FLIP * volume.ijk_to_ras[:3, 3]).tolist())
    image.SetDirection((FLIP[:, None] * volume.ijk_to_ras[:3, :3] / volume.spacing_mm).ravel().tolist())
    return image


def saved(transform, path):
    transform.save(path)
    return sitk.ReadTransform(str(path))


@pytest.mark.parametrize("kind", TRANSFORMS)
def test_resampling_matches_for_every_pixel_type(tmp_path, kind):
    transform = TRANSFORMS[kind]()
    theirs, like = saved(transform, tmp_path / "t.h5"), mmr.Volume(np.zeros((15, 14, 21)), centred((15, 14, 21), 1.3))
    grid = motion(4, 1, 30) @ centred((13, 16, 19), (-1, 1.2, 1.5))
    for dtype in ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"):
        volume = mmr.Volume((120 * texture((13, 16, 19), sigma=1)).astype(dtype), grid)
        for ours, interpolator in (("linear", sitk.sitkLinear), ("labels", sitk.sitkNearestNeighbor)):
            # ITK truncates to whole numbers where we round.
            expected = sitk.Resample(image_of(volume), image_of(like), theirs, interpolator, 7, sitk.sitkFloat64)
            found = mmr.resample(volume, transform, like, interpolation=ours, fill=7).array
            assert np.abs(found - sitk.GetArrayFromImage(expected)).max() < 1e-3 + 0.5 * ("f" not in dtype)


@pytest.mark.parametrize("suffix", [".h5", ".tfm"])
def test_a_deformable_result_and_its_inverse_map_points_alike(tmp_path, suffix):
    transform, points = warped_result("cpu").transform, warped().points[::10]
    for mapping, starts, close_mm in ((transform, points, 1e-3), (transform.inverse(), transform(points), 0.1)):
        theirs = saved(mapping, tmp_path / f"t{suffix}")
        mapped = FLIP * [theirs.TransformPoint(point) for point in FLIP * starts]
        assert np.linalg.norm(mapped - mapping(starts), axis=1).max() < close_mm
