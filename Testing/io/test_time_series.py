import gzip
import tracemalloc
from dataclasses import replace

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import slicer
from Testing.io import scanner
from Testing.scene import mrml
from Testing.scene.fixtures import scene, session  # noqa: F401

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.time_series import Timing, as_time_series
from MultiModalRegLib.io import stored_frames

MATRIX = mrml.motion(3) @ np.diag([1.5, 2, 3, 1])
VOXELS = scanner.noise((5, 4, 6, 7))


def frames(timing=None):
    return replace(as_time_series([mmr.Volume(array, MATRIX) for array in VOXELS]), timing=timing or Timing())


def stacked(series):
    return np.array([frame.array for frame in series])


def nrrd(path, voxels, kinds, directions, *more, encoding="raw"):
    lines = [
        *("NRRD0004", "type: short", f"dimension: {voxels.ndim}", "space: right-anterior-superior"),
        f"sizes: {' '.join(map(str, voxels.shape[::-1]))}",
        *(f"space directions: {directions}", f"kinds: {kinds}", "endian: big", f"encoding: {encoding}"),
        *("space origin: (1,2,3)", *more, "", ""),
    ]
    content = voxels.astype(">i2").tobytes()
    path.write_bytes("\n".join(lines).encode() + (gzip.compress(content) if encoding == "gzip" else content))
    return path


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.seq.nrrd"])
def test_frames_come_back_in_any_order(tmp_path, name):
    mmr.write_time_series(frames(Timing.of_seconds(0.72 * np.arange(5))), tmp_path / name)
    series = mmr.read_time_series(tmp_path / name)
    assert len(series) == 5 and series[0].array.dtype == np.int16
    assert np.array_equal(stacked(series), VOXELS) and np.allclose(series[-1].ijk_to_ras, MATRIX, atol=1e-4)
    assert np.array_equal(stacked(series.select([3, 1, 1, 4])), VOXELS[[3, 1, 1, 4]])
    assert np.array_equal(stacked(series[1::2]), VOXELS[1::2]) and series[1::2].timing.values == ("0.72", "2.16")
    with pytest.raises(mmr.InputError, match="command motion"):
        mmr.read_volume(tmp_path / name)


def test_nibabel_and_simpleitk_read_our_nifti(tmp_path):
    mmr.write_time_series(frames(Timing(("500", "2500", "4500", "6500", "8500"), "ms")), tmp_path / "a.nii.gz")
    image = nibabel.load(tmp_path / "a.nii.gz")
    assert np.array_equal(np.asarray(image.dataobj).T, VOXELS) and np.allclose(image.affine, MATRIX, atol=1e-4)
    assert image.header.get_zooms()[3] == 2 and image.header.get_xyzt_units() == ("mm", "sec")
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "a.nii.gz")), VOXELS)


def test_uneven_times_give_nifti_no_false_step(tmp_path):
    mmr.write_time_series(frames(Timing.of_seconds([0, 5, 10, 70, 370])), tmp_path / "a.nii")
    assert not mmr.read_time_series(tmp_path / "a.nii").timing.values
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "a.nii")), VOXELS)


def test_scaled_big_endian_nifti(tmp_path):
    image = nibabel.Nifti1Image(VOXELS.T / 7, MATRIX, nibabel.Nifti1Header(endianness=">"), dtype=np.int16)
    image.to_filename(tmp_path / "a.nii")
    wanted = nibabel.load(tmp_path / "a.nii").get_fdata().T
    assert np.allclose(stacked(mmr.read_time_series(tmp_path / "a.nii")), wanted, rtol=1e-6)


@pytest.mark.parametrize("values", [("0", "10", "20.5", "30", "45"), ("rest", "stress 1", "50%", "é", "end")])
def test_slicer_reads_our_sequences_and_we_read_its(scene, tmp_path, values):  # noqa: F811
    timing = Timing(values, "s", "phase")
    mmr.write_time_series(frames(timing), tmp_path / "ours.seq.nrrd")
    sequence = scene.AddNewNodeByClass("vtkMRMLSequenceNode")
    storage = scene.AddNewNodeByClass("vtkMRMLVolumeSequenceStorageNode")
    storage.SetFileName(str(tmp_path / "ours.seq.nrrd"))
    assert storage.ReadData(sequence)
    assert (sequence.GetIndexName(), sequence.GetIndexUnit()) == ("phase", "s")
    assert tuple(sequence.GetNthIndexValue(n) for n in range(5)) == values
    for n, array in enumerate(VOXELS):
        assert np.array_equal(slicer.util.arrayFromVolume(sequence.GetNthDataNode(n)), array)
        assert np.allclose(mrml.ijk_to_ras(sequence.GetNthDataNode(n)), MATRIX)

    storage.SetFileName(str(tmp_path / "its.seq.nrrd"))
    assert storage.WriteData(sequence)
    series = mmr.read_time_series(tmp_path / "its.seq.nrrd")
    assert np.array_equal(stacked(series), VOXELS) and np.allclose(series.first.ijk_to_ras, MATRIX)
    assert series.timing == timing


@pytest.mark.parametrize("encoding", ["raw", "gzip"])
def test_older_sequences_with_time_first(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(stored_frames, "_GATHERED_BYTES", 2 * VOXELS[0].nbytes)
    monkeypatch.setattr(stored_frames, "_PIECE_BYTES", 110)
    axes = "list domain domain domain", "none (2,0,0) (0,3,0) (0,0,4)"
    path = nrrd(
        tmp_path / "a.nrrd", np.moveaxis(VOXELS, 0, 3), *axes, "axis 0 index values:=1 2 3 4 9", encoding=encoding
    )
    series = mmr.read_time_series(path)
    assert np.array_equal(stacked(series), VOXELS) and series.timing.values[-1] == "9"
    assert np.array_equal(series.first.ijk_to_ras[:3], [[2, 0, 0, 1], [0, 3, 0, 2], [0, 0, 4, 3]])


def test_a_later_frame_may_need_a_wider_type(tmp_path):
    arrays = [VOXELS[0], VOXELS[1].astype(np.uint16) * 30, VOXELS[2] / np.float32(8)]
    mmr.write_time_series([mmr.Volume(array, MATRIX) for array in arrays], tmp_path / "a.nii")
    assert np.array_equal(stacked(mmr.read_time_series(tmp_path / "a.nii")), arrays)


@pytest.mark.parametrize("name", ["a.nii.gz", "a.seq.nrrd"])
def test_files_are_streamed(tmp_path, name):
    frame = mmr.Volume(scanner.noise((20, 50, 50)), MATRIX)
    mmr.write_time_series([frame] * 200, tmp_path / name)
    series = mmr.read_time_series(tmp_path / name)
    tracemalloc.start()
    mmr.write_time_series(series, tmp_path / f"copy-{name}")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * frame.array.nbytes
    assert np.array_equal(mmr.read_time_series(tmp_path / f"copy-{name}")[199].array, frame.array)


def test_a_series_whose_file_was_replaced_is_not_read_on(tmp_path):
    mmr.write_time_series(frames(), tmp_path / "a.nii")
    series = mmr.read_time_series(tmp_path / "a.nii")
    mmr.write_time_series(series[1:], tmp_path / "a.nii")
    with pytest.raises(mmr.InputError, match="changed since"):
        series[2]


def test_what_is_no_time_series_is_named(tmp_path):
    for name, shape in {"3d": (4, 5, 6), "one": (4, 5, 6, 1), "5d": (4, 5, 6, 3, 2), "field": (4, 5, 6, 1, 3)}.items():
        nibabel.Nifti1Image(np.zeros(shape, np.int16), MATRIX).to_filename(tmp_path / f"{name}.nii")
    steps = "(1,0,0) (0,1,0) (0,0,1)"
    nrrd(tmp_path / "5d.nrrd", VOXELS[None].repeat(2, 0), "domain domain domain list list", f"{steps} none none")
    nrrd(tmp_path / "field.nrrd", VOXELS[..., :3], "vector domain domain domain", f"none {steps}")
    nrrd(tmp_path / "3d.nrrd", VOXELS[0], "domain domain domain", steps)
    mmr.write_volume(frames()[0], tmp_path / "3d.mha")
    scanner.save(scanner.series(VOXELS[0]), tmp_path / "dicom")
    cases = {
        "single frame": ["3d.nii", "one.nii", "3d.nrrd", "3d.mha", "dicom"],
        "is 5D": ["5d.nii", "field.nii", "5d.nrrd"],
        "vectors": ["field.nrrd"],
    }
    for cause, names in cases.items():
        for name in names:
            with pytest.raises(mmr.InputError, match=f"{name}.*{cause}"):
                mmr.read_time_series(tmp_path / name)
    with pytest.raises(mmr.InputError, match="different sizes: frame 1 has 4x5x6"):
        list(mmr.read_time_series([tmp_path / "3d.mha", tmp_path / "3d.nii"]))
    with pytest.raises(mmr.InputError, match="one grid"):
        mmr.write_time_series([frames()[0], mmr.Volume(VOXELS[0], mrml.motion(1) @ MATRIX)], tmp_path / "a.nii")
    assert not (tmp_path / "a.nii").exists()


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.seq.nrrd"])
def test_damage_is_found(tmp_path, name):
    mmr.write_time_series(frames(), tmp_path / name)
    content = (tmp_path / name).read_bytes()
    flipped = content[:-60] + bytes([content[-60] ^ 1]) + content[-59:]
    for damaged in [content[:-40]] + [flipped] * (name != "a.nii"):
        (tmp_path / name).write_bytes(damaged)
        with pytest.raises(mmr.InputError, match=f"{name}.*truncated"):
            list(mmr.read_time_series(tmp_path / name))


def dicom_frames(tags_of, voxels=VOXELS, **shared):
    """One series whose instance numbers run against time."""
    first = scanner.series(voxels[0])[0]
    shared = {key: first.get(key) for key in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")} | shared
    slices = [each for n, array in enumerate(voxels) for each in scanner.series(array, **shared, **tags_of(n))]
    for number, dataset in enumerate(slices[::-1], 1):
        dataset.InstanceNumber = number
    return slices


@pytest.mark.parametrize(
    ("tags_of", "seconds"),
    [
        (lambda n: {"TemporalPositionIdentifier": n + 1}, None),
        (lambda n: {"FrameReferenceTime": 1000 * n * n, **scanner.PET}, [0, 1, 4, 9, 16]),
        (lambda n: {"TriggerTime": 50 * n, "Modality": "MR"}, [0, 0.05, 0.1, 0.15, 0.2]),
        (lambda n: {"AcquisitionTime": f"1200{2 * n:02}.0{n % 2}", "RepetitionTime": 2000}, [0, 2, 4, 6, 8]),
    ],
)
def test_dicom_frames_are_ordered_by_time(tmp_path, tags_of, seconds):
    scanner.save(dicom_frames(tags_of), tmp_path)
    for source in (tmp_path, tmp_path / "IM7"):
        series = mmr.read_time_series(source)
        assert np.array_equal(stacked(series), VOXELS)
        assert series.timing.seconds is None if seconds is None else np.allclose(series.timing.seconds, seconds)
    with pytest.raises(mmr.InputError, match="command motion"):
        mmr.read_volume(tmp_path)


def test_echoes_are_separate_time_series(tmp_path):
    slices = dicom_frames(lambda n: {"TemporalPositionIdentifier": n // 2 + 1, "EchoNumbers": n % 2 + 1}, VOXELS[:4])
    scanner.save(slices, tmp_path)
    with pytest.raises(mmr.InputError, match="2 time series"):
        mmr.read_time_series(tmp_path)
    key = next(key for key, text in mmr.list_series(tmp_path).items() if "echo 2" in text)
    assert np.array_equal(stacked(mmr.read_time_series(tmp_path, key)), VOXELS[[1, 3]])


def test_phases_that_are_series_of_their_own(tmp_path):
    for n, array in enumerate(VOXELS[:3]):
        scanner.save(scanner.series(array, SeriesNumber=n + 4), tmp_path, f"P{n}-")
    with pytest.raises(mmr.InputError, match="all their keys"):
        mmr.read_time_series(tmp_path)
    assert np.array_equal(stacked(mmr.read_time_series(tmp_path, [6, 4])), VOXELS[[2, 0]])


@pytest.mark.parametrize("modality", ["PT", "MR", "CT"])
def test_dicom_output_is_one_series_with_each_frames_time(tmp_path, modality):
    def tags_of(n):
        pet = {**scanner.PET, "FrameReferenceTime": 5000 * n, "DecayFactor": 1 + n, "RescaleSlope": 0.5**n}
        return {"AcquisitionTime": f"1200{5 * n:02}", "Modality": modality} | (pet if modality == "PT" else {})

    series = mmr.read_time_series(scanner.save(dicom_frames(tags_of), tmp_path / "in"))
    mmr.write_dicom_time_series(series, tmp_path / "out", like=series.first)
    again = mmr.read_time_series(tmp_path / "out")
    assert np.allclose(stacked(again), stacked(series), atol=0.02) and again.timing == series.timing
    slices = [pydicom.dcmread(path) for path in sorted((tmp_path / "out").iterdir())]
    assert len({each.SeriesInstanceUID for each in slices}) == 1
    assert [each.InstanceNumber for each in slices] == list(range(1, 21))
    if modality == "PT":
        assert [each.DecayFactor for each in slices[::4]] == [1, 2, 3, 4, 5]
        assert (slices[-1].SeriesType[0], slices[-1].NumberOfTimeSlices, slices[-1].ImageIndex) == ("DYNAMIC", 5, 20)
