import copy
import struct

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid as uids
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation
from Testing.io import scanner
from Testing.io.outside_readers import FLIP, itk_ijk_to_ras
from Testing.io.scanner import noise, save, series, tags

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import map_points

OBLIQUE = Rotation.from_rotvec((0.5, -0.9, 0.4)).as_matrix()


def at_heights(heights, voxels=None, **values):
    voxels = noise((len(heights), 8, 10)) if voxels is None else voxels
    return series(voxels, np.outer(heights, (0, 0, 1)), **values)


def one_series(*parts):
    slices = [piece for part in parts for piece in part]
    for number, piece in enumerate(slices, 1):
        piece.InstanceNumber = number
        for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID"):
            piece[keyword] = slices[0][keyword]
    return slices


def pixel_positions_ras(piece):
    steps = np.reshape(piece.ImageOrientationPatient, (2, 3)) * np.array(piece.PixelSpacing)[::-1, None]
    row, column = np.indices((piece.Rows, piece.Columns))[..., None]
    return (piece.ImagePositionPatient + column * steps[0] + row * steps[1]) * FLIP


def values_at(volume, points):
    ijk = map_points(np.linalg.inv(volume.ijk_to_ras), points)
    return map_coordinates(volume.array, np.moveaxis(ijk, -1, 0)[::-1], output=float, order=1, mode="nearest")


def test_matches_simpleitk(tmp_path):
    save(series(noise(), axes=OBLIQUE, RescaleSlope=1, RescaleIntercept=-1024), tmp_path)
    volume = mmr.read_volume(tmp_path)
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path)))
    assert np.array_equal(volume.array, sitk.GetArrayFromImage(image))
    assert np.allclose(volume.ijk_to_ras, itk_ijk_to_ras(image), atol=1e-5)
    assert (volume.array.dtype, volume.modality, volume.patient_id) == (np.int16, "CT", "P1")
    assert volume.oriented
    assert volume.padding is None


@given(
    seed=st.integers(0, 2**31),
    steps=st.lists(st.sampled_from([1, 1, 1, 1, 2, 3]), min_size=1, max_size=8),
    step_mm=st.floats(0.2, 8),
    tilt=st.floats(-0.5, 0.5),
    multiframe=st.booleans(),
)
def test_every_pixel_keeps_its_place_and_value(tmp_path_factory, seed, steps, step_mm, tilt, multiframe):
    """Whatever the orientation, tilt, missing slices, scaling, names and order."""
    rng = np.random.default_rng(seed)
    axes = Rotation.random(random_state=seed).as_matrix()
    heights = np.cumsum([0, 1, *steps]) * step_mm * rng.choice([-1, 1])
    positions = rng.uniform(-300, 300, 3) + np.outer(heights, axes[2] + tilt * axes[1])
    slices = series(noise((len(heights), 5, 7), seed), positions, axes, rng.uniform(0.3, 3, 2))
    for piece in slices:
        piece.RescaleSlope, piece.RescaleIntercept = f"{rng.uniform(0.1, 3):.4f}", 0 if multiframe else -1000
        piece.InstanceNumber = int(rng.integers(100))
    shuffled = [slices[k] for k in rng.permutation(len(slices))]
    folder = save([scanner.enhanced(shuffled)] if multiframe else shuffled, tmp_path_factory.mktemp("series"))
    volume = mmr.read_volume(folder)
    for piece in slices:
        ijk = map_points(np.linalg.inv(volume.ijk_to_ras), pixel_positions_ras(piece))
        assert np.abs(ijk - np.rint(ijk)).max() < 1e-3
        expected = piece.pixel_array * float(piece.RescaleSlope) + float(piece.RescaleIntercept)
        assert np.allclose(volume.array[tuple(np.rint(ijk).astype(int).T[::-1])].T, expected, atol=1e-3)


@given(gaps=st.lists(st.floats(1.5, 5), min_size=2, max_size=8), offset_mm=st.sampled_from([0, 1.7]))
def test_uneven_and_offset_slices_show_a_ramp_truly(tmp_path_factory, gaps, offset_mm):
    heights = np.cumsum([0, *gaps])
    positions = np.outer(heights, (0, 0.3, 1))
    positions[1, 0] += offset_mm
    slices = series(noise((len(heights), 8, 10)), positions)
    gradient = np.array([100, -70, 200])
    for piece in slices:
        piece.PixelData = np.rint(pixel_positions_ras(piece) @ gradient).astype(np.int16).tobytes()
    volume = mmr.read_volume(save(slices, tmp_path_factory.mktemp("series")))
    points = np.array([pixel_positions_ras(piece)[:, 3:-3] for piece in slices])
    assert np.abs(values_at(volume, points) - points @ gradient).max() < 0.11 * np.linalg.norm(gradient)


@settings(max_examples=25)
@given(
    keyword=st.sampled_from(
        [
            "EchoNumbers",
            "EchoTime",
            "TemporalPositionIdentifier",
            "AcquisitionNumber",
            "TriggerTime",
            "SeriesNumber",
            None,
        ]
    ),
    count=st.integers(2, 4),
    drift_mm=st.sampled_from([0, 0.005]),
    order=st.randoms(use_true_random=False),
)
def test_echoes_and_time_points_are_never_stacked(tmp_path_factory, keyword, count, drift_mm, order):
    volumes = [noise((3, 8, 10), seed) for seed in range(count)]
    parts = [
        at_heights(np.arange(3) * 2 + n * drift_mm, voxels, **({keyword: n + 1} if keyword else {}))
        for n, voxels in enumerate(volumes)
    ]
    slices = one_series(*parts)
    order.shuffle(slices)
    folder = save(slices, tmp_path_factory.mktemp("series"))
    with pytest.raises(mmr.InputError, match=f"holds {count} volumes"):
        mmr.read_volume(folder)
    for key, voxels in zip(mmr.list_series(folder), volumes, strict=True):
        assert np.array_equal(mmr.read_volume(folder, key).array, voxels)


def test_a_key_that_a_spreadsheet_took_for_a_number_never_names_another_volume(tmp_path):
    volumes = [noise((3, 8, 10), seed) for seed in range(10)]
    parts = [at_heights(np.arange(3) * 2, voxels, EchoNumbers=n + 1) for n, voxels in enumerate(volumes)]
    keys = list(mmr.list_series(save(one_series(*parts), tmp_path)))
    assert np.array_equal(mmr.read_volume(tmp_path, keys[1].replace(".", ",")).array, volumes[1])
    assert np.array_equal(mmr.read_volume(tmp_path, keys[9]).array, volumes[9])
    with pytest.raises(mmr.InputError, match=r"no series 1\.1\."):
        mmr.read_volume(tmp_path, str(float(keys[9])))


def test_choosing_a_series(tmp_path):
    pet = series(noise(seed=1), Modality="PT", SeriesNumber=4, SeriesDescription="WB\nAC")
    save(series(noise(), SeriesNumber=3), tmp_path, "ct")
    save(pet, tmp_path, "pet")
    assert mmr.list_series(tmp_path) == {"3": "CT, 10x8x6", "4": "PT WB AC, 10x8x6"}
    for choice in ((tmp_path, 4), (tmp_path, " 4"), (tmp_path, pet[0].SeriesInstanceUID), (tmp_path / "pet3",)):
        assert np.array_equal(mmr.read_volume(*choice).array, noise(seed=1))
    with pytest.raises(mmr.InputError, match=r"no series 9.*\[3\] CT.*\[4\] PT"):
        mmr.read_volume(tmp_path, 9)


def test_a_disc_with_strays_copies_and_a_scout(tmp_path):
    slices = series(noise())
    save(slices[:3], tmp_path / "DICOM/a b/é")
    save(slices[2:], tmp_path / "DICOM/b")
    save([scanner.image(noise()[0], Modality="OT")], tmp_path / "screenshot")
    save(series(noise()[:2], SeriesNumber=2, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]), tmp_path / "scout")
    for name, kind in (("DICOMDIR", uids.MediaStorageDirectoryStorage), ("report", uids.BasicTextSRStorage)):
        other = tags(SOPClassUID=kind, SOPInstanceUID=uids.generate_uid())
        other.save_as(tmp_path / name, implicit_vr=True, enforce_file_format=True)
    for name, content in (("README.TXT", b"Hello" * 99), ("LOCKFILE", b""), ("._IM0.dcm", b"\0\5\x16\7" + bytes(200))):
        (tmp_path / "DICOM/b" / name).write_bytes(content)
    for path in (tmp_path, tmp_path / "DICOMDIR"):
        assert np.array_equal(mmr.read_volume(path).array, noise())


def test_a_slice_exported_twice_counts_once_but_a_rival_is_refused(tmp_path):
    slices = series(noise())
    twin = copy.deepcopy(slices[2])
    twin.SOPInstanceUID = uids.generate_uid()
    assert np.array_equal(mmr.read_volume(save([*slices, twin], tmp_path)).array, noise())
    twin.PixelData = noise(seed=5)[0].tobytes()
    with pytest.raises(mmr.InputError, match="different images at the same position"):
        mmr.read_volume(save([*slices, twin], tmp_path))


def test_interleaved_acquisitions_are_one_volume_even_with_a_slice_missing(tmp_path):
    slices = at_heights(np.arange(10.0))
    for k, piece in enumerate(slices):
        piece.AcquisitionNumber = k % 2 + 1
    del slices[4]
    assert len(mmr.read_volume(save(slices, tmp_path)).array) == 10


def test_overlapping_stations_are_listed(tmp_path):
    parts = at_heights([0, 2, 4, 6], AcquisitionNumber=1), at_heights([6, 8, 10, 12], AcquisitionNumber=2)
    assert list(mmr.list_series(save(one_series(*parts), tmp_path))) == ["1.1", "1.2"]


def test_a_wide_gap_is_missing_and_not_invented(tmp_path):
    volume = mmr.read_volume(save(at_heights([0, 1, 2, 3, 10, 11]), tmp_path))
    assert np.isnan(volume.array[4:10]).all()
    assert np.array_equal(volume.array[[0, 1, 2, 3, 10, 11]], noise())


@pytest.mark.parametrize("declared", [("SS", -2000), ("US", 2**16 - 2000)])
def test_padding_is_rescaled_and_never_blended(tmp_path, declared):
    voxels = noise()
    voxels[:3, :2] = -2000
    slices = at_heights([0, 1, 2, 5, 6, 7], voxels, RescaleSlope=1, RescaleIntercept=-1024)
    for piece in slices:
        piece.add_new("PixelPaddingValue", *declared)
    volume = mmr.read_volume(save(slices, tmp_path))
    assert volume.padding == -3024
    assert (volume.array[:4, :2] == -3024).all()
    assert volume.array[4:].min() >= -1024


def test_a_padding_range_becomes_one_value(tmp_path):
    slices = series(noise())
    for piece in slices:
        piece.add_new("PixelPaddingValue", "SS", 0)
        piece.add_new("PixelPaddingRangeLimit", "SS", 300)
    volume = mmr.read_volume(save(slices, tmp_path))
    assert np.array_equal(volume.array == volume.padding, noise() <= 300)


@pytest.mark.parametrize("signed", [0, 1])
def test_spare_bits_are_ignored_as_pydicom_does(tmp_path, signed):
    slices = series(noise().astype(np.uint16) * 31, BitsStored=12, HighBit=11, PixelRepresentation=signed)
    assert np.array_equal(mmr.read_volume(save(slices, tmp_path)).array, [piece.pixel_array for piece in slices])


@pytest.mark.parametrize(("top", "intercept"), [(2000, -1024), (65535, -32768), (65535, -1024), (40000, 1000)])
def test_whole_rescaled_values_stay_exact(tmp_path, top, intercept):
    voxels = np.linspace(0, top, 480).astype(np.uint16).reshape(6, 8, 10)
    volume = mmr.read_volume(save(series(voxels, RescaleSlope=1, RescaleIntercept=intercept), tmp_path))
    assert volume.array.dtype.kind in "iu"
    assert np.array_equal(volume.array, voxels.astype(int) + intercept)


@pytest.mark.parametrize(
    "syntax",
    [
        uids.ImplicitVRLittleEndian,
        uids.ExplicitVRBigEndian,
        uids.DeflatedExplicitVRLittleEndian,
        uids.RLELossless,
        uids.JPEGLosslessSV1,
        uids.JPEGLSLossless,
        uids.JPEG2000Lossless,
    ],
    ids=lambda syntax: syntax.keyword,
)
def test_transfer_syntaxes_and_their_truncation(tmp_path, syntax):
    voxels = noise((3, 40, 48)) - 1000
    slices = series(voxels, RescaleSlope=1, RescaleIntercept=0)
    for piece in () if syntax.is_compressed else slices:
        if not syntax.is_little_endian:
            piece.PixelData = piece.pixel_array.byteswap().tobytes()
        piece.file_meta.TransferSyntaxUID = syntax
    save(
        [scanner.compressed(piece, syntax, tmp_path) for piece in slices] if syntax.is_compressed else slices, tmp_path
    )
    assert np.array_equal(mmr.read_volume(tmp_path).array, voxels)
    (tmp_path / "IM1").write_bytes((tmp_path / "IM1").read_bytes()[:-200])
    with pytest.raises(mmr.InputError, match=r"IM1.*truncated"):
        mmr.read_volume(tmp_path)


def test_a_slice_cut_anywhere_is_named_and_not_skipped(tmp_path):
    path = save(series(noise((3, 2, 2))), tmp_path) / "IM1"
    content = path.read_bytes()
    for length in range(0, len(content), 3):
        path.write_bytes(content[:length])
        with pytest.raises(mmr.InputError, match="IM1"):
            mmr.read_volume(tmp_path, 1)


def test_a_damaged_series_does_not_block_another(tmp_path):
    save(series(noise()), tmp_path, "good")
    save(series(noise(), SeriesNumber=2), tmp_path, "bad")
    (tmp_path / "bad1").write_bytes((tmp_path / "bad1").read_bytes()[:-20])
    assert np.array_equal(mmr.read_volume(tmp_path, 1).array, noise())


def test_files_without_preamble(tmp_path):
    for k, piece in enumerate(series(noise())):
        del piece.file_meta
        piece.save_as(tmp_path / str(k), implicit_vr=True)
    assert np.array_equal(mmr.read_volume(tmp_path).array, noise())


def csa_header(**entries):
    content = struct.pack("<4s4s2I", b"SV10", b"\4\3\2\1", len(entries), 77)
    for name, (kind, values) in entries.items():
        content += struct.pack("<64si4s3i", name.encode(), len(values), kind, 0, len(values), 77)
        for value in values:
            content += struct.pack("<4i8s", 8, 8, 77, 8, str(value).encode())
    return content


@pytest.mark.parametrize("direction", [1, -1])
def test_siemens_mosaic(tmp_path, direction):
    voxels = noise((7, 8, 10))
    tiles = np.pad(voxels, [(0, 2), (0, 0), (0, 0)]).reshape(3, 3, 8, 10).swapaxes(1, 2).reshape(1, 24, 30)
    (piece,) = series(tiles, [(0, 0, 5)], Modality="MR", ImageType=["ORIGINAL", "PRIMARY", "M", "MOSAIC"])
    piece.SpacingBetweenSlices = 3
    with pytest.raises(mmr.InputError, match="private header"):
        mmr.read_volume(save([piece], tmp_path))
    header = csa_header(NumberOfImagesInMosaic=(b"US", [7]), SliceNormalVector=(b"FD", [0, 0, direction]))
    piece.private_block(0x29, "SIEMENS CSA HEADER", create=True).add_new(0x10, "OB", header)
    volume = mmr.read_volume(save([piece], tmp_path))
    assert np.array_equal(volume.array, voxels[::direction])
    assert np.allclose(values_at(volume, [(-8, -10, 5 + 3 * k * direction) for k in range(7)]), voxels[:, 0, 0])


@pytest.mark.parametrize(("unit", "factor"), [("normalized", 4), ("ms", 1.5)])
def test_philips_display_scaling_is_undone_unless_it_gives_a_unit(tmp_path, unit, factor):
    slices = series(noise(), Modality="MR", Manufacturer="Philips", RescaleSlope=1.5, RescaleType=unit)
    for piece in slices:
        piece.private_block(0x2005, "Philips MR Imaging DD 001", create=True).add_new(0x0E, "FL", 0.25)
    assert np.array_equal(mmr.read_volume(save(slices, tmp_path)).array, noise() * factor)


def test_gated_spect(tmp_path):
    detector = tags(ImagePositionPatient=[0, 0, 10], ImageOrientationPatient=[1, 0, 0, 0, 1, 0])
    values = {"PixelSpacing": [4, 4], "SpacingBetweenSlices": -4, "DetectorInformationSequence": [detector]}
    save([scanner.image(noise(), Modality="NM", NumberOfFrames=6, SliceVector=[1, 2, 3] * 2, **values)], tmp_path)
    volume = mmr.read_volume(tmp_path, "0.2")
    assert np.array_equal(volume.array, noise()[:2:-1])
    assert np.allclose(volume.ijk_to_ras[2], (0, 0, 4, 2))


def test_an_ultrasound_volume_is_placed_but_not_oriented(tmp_path):
    dataset = scanner.enhanced(series(noise()))
    for k, groups in enumerate(dataset.PerFrameFunctionalGroupsSequence):
        del groups.PlanePositionSequence
        groups.PlanePositionVolumeSequence = [tags(ImagePositionVolume=[0, 0, 0.5 * k])]
    volume = mmr.read_volume(save([dataset], tmp_path))
    assert np.allclose(volume.spacing_mm, (0.8, 1.25, 0.5))
    assert not volume.oriented


def without_position(slices):
    del slices[2].ImagePositionPatient
    return slices


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: [], "no DICOM images"),
        (lambda: series(noise()[:1]), "single slice"),
        (lambda: series(noise(), PhotometricInterpretation="PALETTE COLOR"), "colour"),
        (lambda: series(noise(), spacing=(0, 1)), "singular"),
        (lambda: series(noise(), Rows=4), "do not fit"),
        (lambda: series(noise(), Rows=60000, Columns=60000), "limit"),
        (lambda: without_position(series(noise())), "IM2 has no position"),
        (lambda: at_heights([0, 1, 2, 1e5]), "stray slices"),
        (lambda: [scanner.image(noise(), Modality="US", NumberOfFrames=6, FrameTime=33)], "film"),
    ],
)
def test_unusable_series_name_the_folder_and_the_cause(tmp_path, make, cause):
    with pytest.raises(mmr.InputError, match=cause) as caught:
        mmr.read_volume(save(make(), tmp_path / "scan"))
    assert str(tmp_path / "scan") in str(caught.value)
