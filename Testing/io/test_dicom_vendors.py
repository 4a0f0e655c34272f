"""DICOM as particular scanners and anonymisers write it."""

import io
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from PIL import Image
from pydicom import uid as uids
from pydicom.encaps import encapsulate
from Testing.io import samples, scanner
from Testing.io.samples import TURN, dicom_file, region, ultrasound
from Testing.io.scanner import noise, save, series

import MultiModalRegLib as mmr


@pytest.mark.parametrize(("count", "across", "down"), [(6, 3, 2), (7, 3, 3), (11, 4, 3)])
@pytest.mark.parametrize("syntax", [uids.ExplicitVRLittleEndian, uids.ImplicitVRLittleEndian])
def test_united_imaging_tiles(tmp_path, count, across, down, syntax):
    slices = series(noise((count, 8, 10)), axes=TURN)[::-1]
    dataset = samples.united_imaging(slices, across, down)
    dataset.file_meta.TransferSyntaxUID = syntax
    volume, classic = (
        mmr.read_volume(dicom_file(dataset, tmp_path / "a")),
        mmr.read_volume(save(slices, tmp_path / "b")),
    )
    assert np.array_equal(volume.array, classic.array)
    assert np.array_equal(volume.ijk_to_ras, classic.ijk_to_ras)
    dataset.remove_private_tags()
    with pytest.raises(mmr.InputError, match="private tags"):
        mmr.read_volume(dicom_file(dataset, tmp_path / "a"))


@pytest.mark.parametrize("timing", [{}, {"FrameTime": 33}])
def test_ultrasound_takes_its_pixel_size_from_the_regions_that_show_tissue(tmp_path, timing):
    spectrum = region((0.01, 2), RegionSpatialFormat=3, PhysicalUnitsXDirection=4, PhysicalUnitsYDirection=7)
    dataset = ultrasound(spectrum, region((0.03, 0.02)), region((0.03, -0.02)), SpacingBetweenSlices=0.5, **timing)
    volume = mmr.read_volume(dicom_file(dataset, tmp_path))
    assert np.allclose(volume.spacing_mm, (0.3, 0.2, 0.5))
    assert (volume.oriented, volume.doubts) == (False, ())


@pytest.mark.parametrize(
    ("dataset", "cause"),
    [
        (ultrasound(SpacingBetweenSlices=1), "no pixel size"),
        (ultrasound(region((1, 1), PhysicalUnitsXDirection=0), SpacingBetweenSlices=1), "no pixel size"),
        (ultrasound(region((1, 1)), region((2, 2)), SpacingBetweenSlices=1), "different ones"),
        (ultrasound(region((1, 1))), "no slice spacing"),
        (ultrasound(region((1, 1)), SliceThickness=1, FrameTimeVector=[0, *[33] * 5]), "film"),
    ],
)
def test_no_spacing_is_invented(tmp_path, dataset, cause):
    with pytest.raises(mmr.InputError, match=cause):
        mmr.read_volume(dicom_file(dataset, tmp_path))


def test_a_thickness_taken_for_a_spacing_is_in_doubt(tmp_path):
    volume = mmr.read_volume(dicom_file(ultrasound(region((1, 1)), SliceThickness=2), tmp_path))
    assert volume.spacing_mm[2] == 2
    assert "thickness" in volume.doubts[0]


def with_fresh_uids(slices):
    for piece in slices:
        piece.SeriesInstanceUID = uids.generate_uid()
    return slices


def test_slices_with_a_series_uid_each(tmp_path):
    save(with_fresh_uids(series(noise())), tmp_path)
    save(with_fresh_uids(series(noise(seed=1), SeriesNumber=2)), tmp_path, "other")
    assert list(mmr.list_series(tmp_path)) == ["1", "2"]
    for choice in ((tmp_path, 1), (tmp_path / "IM3",)):
        volume = mmr.read_volume(*choice)
        assert np.array_equal(volume.array, noise())
    with pytest.raises(mmr.InputError, match="SeriesInstanceUID"):
        mmr.write_dicom_series(volume, tmp_path / "out", fixed=volume, moving=volume)
    (tmp_path / "IM1").write_bytes((tmp_path / "IM1").read_bytes()[:-20])
    with pytest.raises(mmr.InputError, match=r"IM1.*truncated"):
        mmr.read_volume(tmp_path / "IM3")


def test_single_slices_that_form_no_even_stack_stay_apart(tmp_path):
    slices = series(noise((3, 8, 10)), np.outer([0, 7, 31], (0, 0, 1)))
    assert len(mmr.list_series(save(with_fresh_uids(slices), tmp_path))) == 3


def test_eight_bit_jpeg_of_an_odd_size(tmp_path):
    codes = [io.BytesIO() for _ in range(6)]
    for plane, code in zip(noise((6, 9, 11)), codes, strict=True):
        Image.fromarray((plane // 8).astype(np.uint8)).save(code, "JPEG")
    sizes = {"Rows": 9, "Columns": 11, "BitsAllocated": 8, "BitsStored": 8, "HighBit": 7, "PixelRepresentation": 0}
    dataset = ultrasound(region((1, 1)), SpacingBetweenSlices=1, **sizes)
    dataset.add_new("PixelData", "OB", encapsulate([code.getvalue() for code in codes], fragments_per_frame=2))
    dataset.file_meta.TransferSyntaxUID = uids.JPEGBaseline8Bit
    expected = np.array([np.asarray(Image.open(code)) for code in codes], int)
    assert np.abs(mmr.read_volume(dicom_file(dataset, tmp_path)).array - expected).max() <= 1


def test_twelve_bit_jpeg(tmp_path, capfd):
    source = Path(pydicom.__file__).parent / "data/test_files/JPGExtended.dcm"
    slices = [pydicom.dcmread(source) for _ in range(2)]
    for k, piece in enumerate(slices):
        piece.ImagePositionPatient, piece.ImageOrientationPatient = [0, 0, k], [1, 0, 0, 0, 1, 0]
    volume = mmr.read_volume(save(slices, tmp_path))
    assert not capfd.readouterr().err
    assert np.array_equal(volume.array[1:], sitk.GetArrayFromImage(sitk.ReadImage(source)))


@pytest.mark.parametrize(
    "syntax", [uids.RLELossless, uids.JPEGLosslessSV1, uids.JPEGLSLossless, uids.JPEG2000Lossless], ids=str
)
def test_compressed_frames_are_neither_inverted_nor_trusted(tmp_path, syntax):
    voxels = noise((4, 32, 40))
    slices = series(voxels, np.outer([0, 0, 1, 1], (0, 0, 1)), RescaleSlope=2)
    for k, piece in enumerate(slices):
        piece.EchoTime = k % 2
    dataset = scanner.compressed(scanner.enhanced(slices), syntax, tmp_path)
    dataset.PhotometricInterpretation = "MONOCHROME1"
    assert np.array_equal(mmr.read_volume(dicom_file(dataset, tmp_path), "1.2").array, 2 * voxels[1::2])
    dataset.Rows = 3200
    with pytest.raises(mmr.InputError, match="do not fit its size"):
        mmr.read_volume(dicom_file(dataset, tmp_path), "1.2")


def test_a_broken_jpeg_2000_header_does_not_reach_the_decoder(tmp_path):
    dataset = scanner.compressed(scanner.enhanced(series(noise((2, 32, 32)))), uids.JPEG2000Lossless, tmp_path)
    dataset.PixelData = dataset.PixelData.replace(b"\xff\x93", b"\xff\x00", 1)
    with pytest.raises(mmr.InputError, match="header of its compressed pixels"):
        mmr.read_volume(dicom_file(dataset, tmp_path))
