"""Headers that programs read in different ways."""

from dataclasses import replace

import nibabel
import numpy as np
import pytest
from Testing.commands import small_pair
from Testing.io.outside_readers import mapped_by_mrml, mrml_volume
from Testing.io.samples import OBLIQUE, TURN, two_forms, written
from Testing.io.scanner import noise

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.headers import mask_doubts
from MultiModalRegLib.geometry.matrices import affine

MOVED = affine(TURN, (5, 20, 7))
SHEAR = affine([[1, 0, 0], [0, 1, 0.8], [0, 0, 1]])
REVERSED_K = affine(np.diag([1, 1, -1]), (0, 0, 5))
SFORMS = {
    "same": OBLIQUE,
    "moved": MOVED @ OBLIQUE,
    "scaled": MOVED @ OBLIQUE @ np.diag([1.1, 1.2, 0.9, 1]),
    "mirrored": OBLIQUE @ np.diag([-1, 1, 1, 1]),
    "moved and sheared": MOVED @ OBLIQUE @ SHEAR,
    "empty": np.diag([0, 0, 0, 1]),
}


def shown_by_slicer(path):
    """Slicer makes a volume right-handed by reversing k, which is undone here."""
    voxels, matrix = mrml_volume(path)
    return matrix if np.array_equal(voxels, mmr.read_volume(path).array) else matrix @ REVERSED_K


@pytest.mark.parametrize("name", SFORMS)
@pytest.mark.parametrize("codes", [(0, 0), (1, 0), (0, 2), (1, 1), (1, 2), (2, 1), (2, 4)], ids=str)
def test_nifti_lies_where_slicer_puts_it_and_so_does_an_output(tmp_path, name, codes, capfd):
    path = two_forms(tmp_path / "v.nii", OBLIQUE, SFORMS[name], codes)
    if codes == (0, 2) and name == "empty":
        with pytest.raises(mmr.InputError, match="singular"):
            mmr.read_volume(path)
        return
    volume = mmr.read_volume(path)
    assert not capfd.readouterr().err
    assert volume.oriented == any(codes)
    if codes == (0, 2) and "sheared" in name:  # Slicer refuses the file.
        assert "sheared" in volume.doubts[0]
    else:
        assert np.allclose(volume.ijk_to_ras, shown_by_slicer(path), atol=1e-4)
        assert bool(volume.doubts) == (name == "scaled" and codes in ((0, 2), (1, 1), (2, 1)))

    mmr.write_volume(mmr.resample(mmr.Volume(noise(), OBLIQUE), like=volume), tmp_path / "out.nii.gz")
    given, output = (nibabel.load(file).header for file in (path, tmp_path / "out.nii.gz"))
    assert np.array_equal(output.get_qform(), given.get_qform())
    assert np.array_equal(output.get_sform(), given.get_sform())
    assert (output["qform_code"], output["sform_code"]) == codes


@pytest.mark.parametrize(("codes", "pixdim"), [((0, 0), -0.8), ((1, 0), -0.8), ((1, 1), -0.8), ((0, 1), 0)], ids=str)
def test_a_pixdim_that_is_not_positive_is_read_as_slicer_does(tmp_path, codes, pixdim):
    content = bytearray(two_forms(tmp_path / "v.nii", OBLIQUE, OBLIQUE, codes).read_bytes())
    content[80:84] = np.float32(pixdim).tobytes()
    path = written(tmp_path / "v.nii", bytes(content))
    volume = mmr.read_volume(path)
    assert np.allclose(volume.ijk_to_ras, shown_by_slicer(path), atol=1e-4)
    assert "pixdim" in volume.doubts[0] if any(codes) else not volume.oriented


def test_gantry_tilt_keeps_its_shear_and_is_in_doubt(tmp_path):
    volume = mmr.read_volume(two_forms(tmp_path / "v.nii", OBLIQUE @ SHEAR, OBLIQUE @ SHEAR, (1, 1)))
    assert np.allclose(volume.ijk_to_ras, OBLIQUE @ SHEAR, atol=1e-4)
    assert "sheared" in volume.doubts[0]
    mmr.write_volume(volume, tmp_path / "v.nrrd")
    assert not mmr.read_volume(tmp_path / "v.nrrd").doubts


def test_a_moved_volume_does_not_keep_the_old_forms(tmp_path):
    volume = mmr.read_volume(two_forms(tmp_path / "v.nii", OBLIQUE, MOVED @ OBLIQUE, (1, 2)))
    mmr.write_volume(replace(volume, ijk_to_ras=np.eye(4)), tmp_path / "out.nii")
    assert np.array_equal(nibabel.load(tmp_path / "out.nii").affine, np.eye(4))


def test_nrrd_units_are_ignored_as_in_slicer_named_and_kept(tmp_path):
    pair, shown = small_pair(), {}
    for role in ("fixed", "moving"):
        path = tmp_path / f"{role}.nrrd"
        mmr.write_volume(getattr(pair, role), path)
        written(path, path.read_bytes().replace(b"\nkinds", b'\nspace units: "microns" "microns" "microns"\nkinds', 1))
        shown[role] = mrml_volume(path)[1]
    fixed, moving = (mmr.read_volume(tmp_path / f"{role}.nrrd") for role in shown)
    assert np.allclose(list(shown.values()), [fixed.ijk_to_ras, moving.ijk_to_ras])
    result = mmr.register(fixed, moving)
    result.transform.save(tmp_path / "t.h5")
    centre = fixed.centre_ras[None]
    assert np.linalg.norm(mapped_by_mrml(tmp_path / "t.h5", centre) - pair.truth(centre)) < fixed.spacing_mm.min()
    assert result.verdict == "check"
    assert "units of 0.001 mm" in result.reasons[0]
    mmr.write_volume(mmr.resample(moving, result.transform, fixed), tmp_path / "out.nrrd")
    assert mmr.read_volume(tmp_path / "out.nrrd").doubts == fixed.doubts


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("v.nrrd", "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 4 4 4\nencoding: raw\n\n"),
        ("v.mha", "NDims = 3\nDimSize = 4 4 4\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n"),
    ],
)
def test_a_missing_voxel_size_is_in_doubt(tmp_path, name, header):
    assert "no voxel size" in mmr.read_volume(written(tmp_path / name, header + "x" * 64)).doubts[0]


def test_which_masks_are_placed_apart_from_their_scan(tmp_path):
    flipped = OBLIQUE @ REVERSED_K
    scan, mirrored = (
        mmr.read_volume(two_forms(tmp_path / "v.nii", OBLIQUE, sform, (1, 2))) for sform in (MOVED @ OBLIQUE, flipped)
    )
    whole, crop, corner = noise() > 0, noise()[1:4, 2:, 1:] > 0, affine(shift=(1, 2, 1))
    for of, voxels, matrix, cause in (
        (scan, whole, OBLIQUE, None),
        (scan, whole, flipped, None),
        (scan, crop, OBLIQUE @ corner, None),
        (scan, crop, np.eye(4), None),
        (scan, whole, MOVED @ OBLIQUE, "sform"),
        (scan, crop, MOVED @ OBLIQUE @ corner, "sform"),
        (mirrored, whole, flipped, "sform"),
        (scan, whole, np.eye(4), "as many voxels"),
    ):
        doubts = mask_doubts(of, mmr.Volume(voxels, matrix))
        assert [cause in doubt for doubt in doubts] == ([True] if cause else [])


@pytest.mark.parametrize("excluded", [False, True])
def test_a_mask_saved_with_its_scans_sform_alone_gives_check(tmp_path, excluded):
    fixed, moving = small_pair().fixed, small_pair().moving
    sform = affine(shift=(7, 3, 0)) @ fixed.ijk_to_ras
    scan = mmr.read_volume(two_forms(tmp_path / "scan.nii", fixed.ijk_to_ras, sform, (1, 2), fixed.array))
    inside = np.pad(np.ones(np.array(fixed.array.shape) - 4, np.uint8), 2)
    nibabel.Nifti1Image((1 - inside if excluded else inside).T, sform).to_filename(tmp_path / "mask.nii")
    mask = mmr.read_volume(tmp_path / "mask.nii")
    result = mmr.register(scan, moving, fixed_mask=mmr.excluding(mask, scan) if excluded else mask)
    assert result.verdict == "check"
    assert any("mask" in reason and "sform" in reason for reason in result.reasons)
