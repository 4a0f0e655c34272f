import gzip

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation
from Testing.io.outside_readers import itk_ijk_to_ras, mrml_volume
from Testing.io.scanner import noise

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import affine

SUFFIXES = [".nrrd", ".mha", ".nii", ".nii.gz"]
OBLIQUE = affine(Rotation.from_rotvec((0.5, -0.9, 0.4)).as_matrix() * (0.8, 1.25, 3), (10, -20, 30))
MIRRORED = OBLIQUE @ np.diag([-1, 1, 1, 1])
SHEARED = OBLIQUE @ affine([[1, 0, 0], [0, 1, 0.8], [0, 0, 1]])


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("dtype", ["u1", "i1", ">i2", "u2", "i4", "i8", "f2", "f4", "f8", "?"])
def test_round_trip(tmp_path, suffix, dtype):
    voxels = (noise() % 100).astype(dtype)[::-1, :, ::2]
    if voxels.dtype.kind == "f":
        voxels[0, 0, 0] = np.nan
    path = tmp_path / f"Größe 1{suffix.upper()}"
    mmr.write_volume(mmr.Volume(voxels, OBLIQUE), path)
    back = mmr.read_volume(path)
    assert np.array_equal(back.array, voxels, equal_nan=True)
    assert back.array.dtype == {"f2": "f4", "?": "u1", ">i2": "i2"}.get(dtype, dtype)
    assert np.allclose(back.ijk_to_ras, OBLIQUE, atol=1e-5)
    assert back.oriented


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("matrix", [OBLIQUE, MIRRORED, SHEARED], ids=["oblique", "mirrored", "sheared"])
def test_simpleitk_and_slicer_see_the_same_volume(tmp_path, suffix, matrix):
    path, volume = tmp_path / f"v{suffix}", mmr.Volume(noise(), matrix)
    if matrix is SHEARED and "nii" in suffix:
        with pytest.raises(mmr.InputError, match=r"sheared.*\.nrrd"):
            mmr.write_volume(volume, path)
        return
    mmr.write_volume(volume, path)
    image = sitk.ReadImage(path)
    assert np.array_equal(sitk.GetArrayFromImage(image), noise())
    assert np.allclose(itk_ijk_to_ras(image), matrix, atol=1e-4)
    assert np.allclose(mmr.read_volume(path).ijk_to_ras, matrix, atol=1e-4)
    voxels, shown = mrml_volume(path)
    if np.linalg.det(shown) * np.linalg.det(matrix) < 0:  # Slicer makes volumes right-handed by reversing k.
        voxels, shown = voxels[::-1], shown @ affine(np.diag([1, 1, -1]), (0, 0, len(voxels) - 1))
    assert np.array_equal(voxels, noise())
    assert np.allclose(shown, matrix, atol=1e-4)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_padding_and_modality_are_kept_but_not_the_patient(tmp_path, suffix):
    path = tmp_path / f"v{suffix}"
    mmr.write_volume(mmr.Volume(noise(), OBLIQUE, padding=-3024, modality="CT", patient_id="P1"), path)
    back = mmr.read_volume(path)
    assert (back.padding, back.modality, back.patient_id) == (-3024, "CT", "")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_guessed_orientation_stays_a_guess(tmp_path, suffix):
    mmr.write_volume(mmr.Volume(noise(), OBLIQUE, oriented=False), tmp_path / f"v{suffix}")
    assert not mmr.read_volume(tmp_path / f"v{suffix}").oriented


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("suffix", [*SUFFIXES, ".nhdr", ".mhd"])
def test_files_from_simpleitk_whole_and_truncated(tmp_path, suffix, compressed, capfd):
    path, image = tmp_path / f"v{suffix}", sitk.GetImageFromArray(noise())
    image.SetDirection(Rotation.from_rotvec((1, 2, 3)).as_matrix().ravel().tolist())
    image.SetSpacing((1, 2, 3))
    sitk.WriteImage(image, path, compressed)
    volume = mmr.read_volume(path)
    assert np.array_equal(volume.array, noise())
    assert np.allclose(volume.ijk_to_ras, itk_ijk_to_ras(image), atol=1e-5)
    data = max(tmp_path.iterdir(), key=lambda file: file.stat().st_size)
    content = data.read_bytes()
    for length in range(0, len(content) - 10, 23):
        data.write_bytes(content[:length])
        with pytest.raises(mmr.InputError, match=path.name):
            mmr.read_volume(path)
    assert not capfd.readouterr().err


def test_nifti_scaling_units_and_a_single_time_point(tmp_path):
    image = nibabel.Nifti2Image(noise().T[..., None] * 0.25, np.diag([1e-3, 1e-3, 2e-3, 1]), dtype=np.int16)
    image.header.set_xyzt_units("meter")
    image.to_filename(tmp_path / "v.nii")
    content = (tmp_path / "v.nii").read_bytes()
    (tmp_path / "v.nii.gz").write_bytes(gzip.compress(content[:700]) + gzip.compress(content[700:]))
    volume = mmr.read_volume(tmp_path / "v.nii.gz")
    assert np.allclose(volume.array, noise() * 0.25, atol=0.01)
    assert np.allclose(volume.spacing_mm, (1, 1, 2))


def nrrd(path, *lines):
    header = ["NRRD0004", "type: short", "dimension: 3", "sizes: 10 8 6", "endian: little", "encoding: raw", *lines]
    path.write_bytes("\n".join([*header, "", ""]).encode() + noise().tobytes())
    return mmr.read_volume(path)


def test_nrrd_spaces_and_units(tmp_path):
    bare = nrrd(tmp_path / "v.nrrd", "spacings: 1 2 3")
    assert np.allclose(bare.spacing_mm, (1, 2, 3))
    assert not bare.oriented
    axes = "space directions: (1,0,0) (0,2,0) (0,0,3)", "space origin: (4,5,6)", 'space units: "cm" "cm" "cm"'
    ras = nrrd(tmp_path / "v.nrrd", "space: right-anterior-superior", *axes, "0010|0020:=P7")
    assert np.allclose(ras.ijk_to_ras, affine(np.diag([1, 2, 3]), (4, 5, 6)))
    assert (ras.oriented, ras.patient_id) == (True, "P7")


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("size", "kind", "cause"),
    [
        ([5, 6], sitk.sitkInt16, "single slice"),
        ([5, 6, 7, 2], sitk.sitkInt16, "4D"),
        ([5, 6, 7], sitk.sitkVectorUInt8, "3 values, as in a colour"),
    ],
)
def test_unusable_images_name_the_file_and_the_cause(tmp_path, suffix, size, kind, cause):
    sitk.WriteImage(sitk.Image(size, kind), tmp_path / f"v{suffix}")
    with pytest.raises(mmr.InputError, match=rf"v\{suffix}: .*({cause})"):
        mmr.read_volume(tmp_path / f"v{suffix}")


def test_a_segmentation_with_overlapping_segments_is_a_label_map(tmp_path):
    header = "NRRD0004\ntype: uchar\ndimension: 4\nsizes: 2 4 4 4\nkinds: list domain domain domain\nencoding: raw\n\n"
    (tmp_path / "a.seg.nrrd").write_bytes(header.encode() + bytes([1, 0] * 63 + [1, 1]))
    assert mmr.read_volume(tmp_path / "a.seg.nrrd").array.ravel().tolist() == [1] * 63 + [2]


def test_a_list_of_one_volume_is_that_volume(tmp_path):
    header = "NRRD0004\ntype: uchar\ndimension: 4\nsizes: 1 5 4 3\nkinds: list domain domain domain\nencoding: raw\n\n"
    (tmp_path / "a.nrrd").write_bytes(header.encode() + bytes(range(60)))
    assert np.array_equal(mmr.read_volume(tmp_path / "a.nrrd").array, np.arange(60).reshape(3, 4, 5))


def test_an_image_file_has_no_series(tmp_path):
    mmr.write_volume(mmr.Volume(noise(), OBLIQUE), tmp_path / "v.nrrd")
    with pytest.raises(mmr.InputError, match="is not DICOM"):
        mmr.list_series(tmp_path / "v.nrrd")


def test_wrong_names(tmp_path):
    (tmp_path / "picture.png").write_bytes(bytes(300))
    volume = mmr.Volume(noise(), OBLIQUE)
    for call, cause in (
        (lambda: mmr.read_volume(tmp_path / "absent.nrrd"), "does not exist"),
        (lambda: mmr.read_volume(tmp_path / "picture.png"), "is a picture"),
        (lambda: mmr.read_volume(""), "empty"),
        (lambda: mmr.write_volume(volume, tmp_path / "v.png"), "must end in"),
        (lambda: mmr.write_volume(volume, tmp_path / "absent/v.nrrd"), "folder does not exist"),
        (lambda: mmr.write_volume(tmp_path / "v.nrrd", volume), "a Volume and then a path"),
    ):
        with pytest.raises(mmr.InputError, match=cause):
            call()
