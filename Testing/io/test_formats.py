import os
import re
import shutil

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from Testing.io.outside_readers import FLIP, itk_ijk_to_ras, mrml_volume
from Testing.io.samples import IMAGEJ, OBLIQUE, OME, SPACING, by_itk, by_nibabel, gzipped, minc1, tiff, written
from Testing.io.scanner import noise, save, series, tags

import MultiModalRegLib as mmr
from MultiModalRegLib.io.volumes import image_files

PLACED = {
    "NIfTI pair": lambda folder: by_nibabel(nibabel.Nifti1Pair, folder / "v.img"),
    "NIfTI-2 pair": lambda folder: by_nibabel(nibabel.Nifti2Pair, folder / "v.img.gz"),
    "MGH": lambda folder: by_nibabel(nibabel.MGHImage, folder / "v.mgh"),
    "MGZ": lambda folder: by_nibabel(nibabel.MGHImage, folder / "v.mgz"),
    "MINC 1": lambda folder: minc1(folder / "v.mnc"),
    "gzipped MINC 1": lambda folder: gzipped(minc1(folder / "v.mnc")),
}


def assert_sample(volume, matrix=OBLIQUE):
    assert np.array_equal(volume.array, noise())
    assert np.allclose(volume.ijk_to_ras, matrix, atol=1e-4)


def assert_refused_when_cut(path, step=97, spare_bytes=60):
    content = path.read_bytes()
    for length in range(0, len(content) - spare_bytes, step):
        path.write_bytes(content[:length])
        with pytest.raises(mmr.InputError, match=rf"{path.name}.*truncated"):
            mmr.read_volume(path)


@pytest.mark.parametrize("name", PLACED)
def test_formats_with_a_full_matrix_whole_and_truncated(tmp_path, name):
    path = PLACED[name](tmp_path)
    volume = mmr.read_volume(path)
    assert_sample(volume)
    assert (volume.oriented, volume.doubts, volume.kind) == (True, (), "intensities")
    assert_refused_when_cut(path)


def test_minc_in_any_order_of_axes_and_of_either_version(tmp_path):
    volume = mmr.read_volume(minc1(tmp_path / "v.mnc", (0, 2, 1)))
    assert np.array_equal(volume.array, noise().T.transpose(0, 2, 1))
    assert np.allclose(volume.ijk_to_ras, OBLIQUE[:, [1, 2, 0, 3]])
    # This ITK writes its coordinates into MINC as they are.
    assert_sample(mmr.read_volume(by_itk(tmp_path / "two.mnc", signs=np.ones(3))))
    assert_refused_when_cut(tmp_path / "two.mnc", 2000)


@pytest.mark.parametrize("order", "<>")
def test_analyze_lies_where_slicer_puts_it_and_has_no_orientation(tmp_path, order):
    header = nibabel.Spm99AnalyzeHeader(endianness=order)
    header.set_data_dtype("i2")
    nibabel.Spm99AnalyzeImage(noise().T, OBLIQUE, header).to_filename(tmp_path / "v.hdr")
    matrix = mrml_volume(tmp_path / "v.hdr")[1]
    (tmp_path / "v.img").rename(tmp_path / "v.IMG")
    for name in ("v.hdr", "v.IMG"):
        assert_sample(mmr.read_volume(tmp_path / name), matrix)
        assert len(image_files(tmp_path / name)) == 2
    assert not mmr.read_volume(tmp_path / "v.hdr").oriented
    (tmp_path / "v.IMG").unlink()
    with pytest.raises(mmr.InputError, match=r"\.img file is missing"):
        mmr.read_volume(tmp_path / "v.hdr")


def test_dicom_named_like_analyze_is_dicom(tmp_path):
    for path in list(save(series(noise()), tmp_path).iterdir()):
        path.rename(path.with_suffix(".img"))
    assert np.array_equal(mmr.read_volume(tmp_path / "IM1.img").array, noise())


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
@pytest.mark.parametrize("description", [IMAGEJ, OME], ids=["ImageJ", "OME"])
def test_tiff_stacks(tmp_path, monkeypatch, description, compression):
    volume = mmr.read_volume(tiff(tmp_path / "v.TIF", description, compression=compression))
    assert_sample(volume, np.diag([*SPACING * FLIP, 1]))
    assert not volume.oriented
    assert "Slicer does not read the voxel size" in volume.doubts[0]
    monkeypatch.chdir(tmp_path)  # On Windows, ITK opens a TIFF only under an ASCII name.
    assert not np.allclose(itk_ijk_to_ras(sitk.ReadImage("v.TIF")), volume.ijk_to_ras)
    assert_refused_when_cut(tmp_path / "v.TIF", spare_bytes=len(description) + 60)  # The last page repeats it.


def test_imagej_units_and_signed_values(tmp_path):
    description = IMAGEJ.replace("unit=mm", "unit=\\u00B5m\nzunit=mm\ncf=0\nc0=-32768.0\nc1=1.0")
    volume = mmr.read_volume(tiff(tmp_path / "v.tif", description, (noise() + 32000.0).astype(np.uint16)))
    assert np.array_equal(volume.array, noise() - 768)
    assert np.allclose(volume.spacing_mm, SPACING * (1e-3, 1e-3, 1))


@pytest.mark.parametrize(
    ("description", "cause"),
    [
        ("Scanned on Monday", "voxel size"),
        (IMAGEJ.replace("mm", "pixel"), "voxel size"),
        (OME.replace('PhysicalSizeZ="3"', ""), "voxel size"),
        (IMAGEJ.replace("slices=6", "slices=3\nchannels=2"), "2 values"),
        (IMAGEJ.replace("slices=6", "frames=6"), "4D"),
    ],
    ids=["plain", "pixels", "no depth", "channels", "film"],
)
def test_tiffs_that_are_no_volumes(tmp_path, description, cause):
    with pytest.raises(mmr.InputError, match=cause):
        mmr.read_volume(tiff(tmp_path / "v.tif", description))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("a.PAR", "Philips PAR/REC"),
        ("a+orig.BRIK.gz", "AFNI"),
        ("a.vtk", "VTK"),
        ("a.png", "picture"),
        ("a.7z", "archive"),
        ("a.zip", "archive"),
    ],
)
def test_other_formats_are_named(tmp_path, name, cause):
    written(tmp_path / "README.txt", "Hello" * 99)
    for path in (written(tmp_path / name, b"x" * 300), tmp_path):
        with pytest.raises(mmr.InputError, match=f"{re.escape(str(path))} (is|holds) an? {cause}"):
            mmr.read_volume(path)


def test_what_is_not_dicom_is_not_blamed_on_dicom(tmp_path):
    (tmp_path / "scans").mkdir()
    by_itk(tmp_path / "scans/t1.nii.gz")
    plan = tags(SOPClassUID="1.2.840.10008.5.1.4.1.1.481.5", SOPInstanceUID="1.2")
    plan.save_as(tmp_path / "plan.dcm", implicit_vr=True, enforce_file_format=True)
    for path, cause in (
        (tmp_path / "scans", r"holds NIfTI, such as t1\.nii\.gz.*Give that file"),
        (shutil.make_archive(os.fspath(tmp_path / "all"), "zip", tmp_path / "scans"), "holds NIfTI.*Unpack it"),
        (written(tmp_path / "a.xyz", b"x" * 300), r"is in no format.*\.mgz"),
        (tmp_path / "plan.dcm", "RT Plan"),
    ):
        with pytest.raises(mmr.InputError, match=cause):
            mmr.read_volume(path)


@pytest.mark.parametrize("suffix", [".nrrd", ".mha", ".nii"])
def test_the_kind_is_guessed_and_survives_writing(tmp_path, suffix):
    path = tmp_path / f"v{suffix}"
    for voxels, kind, expected in (
        (noise(), "intensities", "intensities"),
        (noise() % 4, "intensities", "labels"),
        (np.where(noise() % 4, noise() % 4, np.nan), "intensities", "labels"),
        (np.where(noise() % 4, noise(), np.nan), "intensities", "intensities"),
        (noise() % 4 * 0.9998, "intensities", "labels"),
        (noise() * 1e-6, "intensities", "intensities"),
        (noise(), "labels", "labels"),
        (noise() % 4, "dose", "dose"),
    ):
        mmr.write_volume(mmr.Volume(voxels, OBLIQUE, kind=kind, modality="RTDOSE" * (kind == "dose")), path)
        assert mmr.read_volume(path).kind == expected


def test_faults_that_fuzzing_found(tmp_path):
    content = by_itk(tmp_path / "v.mha").read_bytes()
    assert_sample(mmr.read_volume(written(tmp_path / "v.mha", b"Gr\xf6\xdfe = 1\n" + content)))
    void = nibabel.Nifti1Header()
    void["datatype"], void["dim"][:4], void["scl_slope"] = 0, 3, 2
    slices = save(series(noise()), tmp_path / "scan")
    written(slices / "IM1", (slices / "IM1").read_bytes().replace(b"\x08\0\x18\0UI", b"\x08\0\x18\0UX"))
    for path, cause in (
        (written(tmp_path / "v.mha", re.sub(rb"Matrix = \S+", b"Matrix = 1e308", content)), "far too large"),
        (written(tmp_path / "axes.mha", content.replace(b"NDims = 3", b"NDims = 887")), "not MetaImage"),
        (written(tmp_path / "v.nii", void.binaryblock + bytes(999)), "real numbers"),
        (slices, "IM1 is damaged"),
    ):
        with pytest.raises(mmr.InputError, match=cause):
            mmr.read_volume(path)
