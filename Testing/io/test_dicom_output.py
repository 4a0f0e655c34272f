import pickle
from dataclasses import replace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation
from Testing.io import scanner
from Testing.io.outside_readers import FLIP, itk_ijk_to_ras

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import affine, map_points

OBLIQUE = Rotation.from_rotvec((0.2, -0.3, 0.4)).as_matrix()
RIGID = mmr.LinearTransform(affine(OBLIQUE, (5, -7, 11)))
AFFINE = mmr.LinearTransform(RIGID.matrix @ affine([[1.1, 0.1, 0], [0, 0.9, 0], [0, 0, 1]]))


class Wave(mmr.Transform):
    def _map(self, points):
        return RIGID(points + 2 * np.sin(points[:, ::-1] / 15))

    def inverse(self):
        raise NotImplementedError

    def save(self, path):
        raise NotImplementedError


def read(folder, **values):
    return mmr.read_volume(scanner.save(scanner.series(scanner.noise(), **values), folder))


@pytest.fixture
def fixed(tmp_path):
    """Oblique, with a tilted gantry."""
    positions = np.outer(np.arange(6), 2 * OBLIQUE[2] + 0.5 * OBLIQUE[1]) + 20
    return read(tmp_path / "fixed", axes=OBLIQUE, positions=positions)


@pytest.fixture
def moving(tmp_path):
    return read(tmp_path / "moving", **scanner.PET, PatientID="P2")


def uids_in(folder):
    return {pydicom.dcmread(path).SOPInstanceUID for path in folder.iterdir()}


@pytest.mark.parametrize(("transform", "kind"), [(RIGID, "RIGID"), (AFFINE, "AFFINE")])
def test_the_matrix_carries_moving_to_fixed_points(tmp_path, fixed, moving, transform, kind):
    mmr.write_dicom_registration(transform, tmp_path / "reg.dcm", fixed=fixed, moving=moving)
    written = pydicom.dcmread(tmp_path / "reg.dcm")
    assert written.SOPClassUID.name == "Spatial Registration Storage"
    assert written.PatientID == "P1"
    assert written.FrameOfReferenceUID == pydicom.dcmread(tmp_path / "fixed/IM0").FrameOfReferenceUID
    points = fixed.corners_ras
    for entry, name, start in zip(
        written.RegistrationSequence, ("fixed", "moving"), (points, transform(points)), strict=True
    ):
        assert entry.FrameOfReferenceUID == pydicom.dcmread(tmp_path / name / "IM0").FrameOfReferenceUID
        assert {image.ReferencedSOPInstanceUID for image in entry.ReferencedImageSequence} == uids_in(tmp_path / name)
        (step,) = entry.MatrixRegistrationSequence[0].MatrixSequence
        matrix = np.reshape(step.FrameOfReferenceTransformationMatrix, (4, 4))
        assert np.allclose(map_points(matrix, start * FLIP), points * FLIP, atol=1e-6)
    assert step.FrameOfReferenceTransformationMatrixType == kind
    (other,) = written.StudiesContainingOtherReferencedInstancesSequence
    for holder, name in ((written, "fixed"), (other, "moving")):
        (series,) = holder.ReferencedSeriesSequence
        assert series.SeriesInstanceUID == pydicom.dcmread(tmp_path / name / "IM0").SeriesInstanceUID


def test_the_field_carries_fixed_to_moving_points(tmp_path, fixed, moving):
    mmr.write_dicom_registration(Wave(), tmp_path / "reg.dcm", fixed=fixed, moving=moving)
    written = pydicom.dcmread(tmp_path / "reg.dcm")
    assert written.SOPClassUID.name == "Deformable Spatial Registration Storage"
    entry = written.DeformableRegistrationSequence[1]
    assert entry.SourceFrameOfReferenceUID == pydicom.dcmread(tmp_path / "moving/IM0").FrameOfReferenceUID
    # As in PS3.3 C.20.3.1.1.
    (grid,) = entry.DeformableRegistrationGridSequence
    row, column = np.reshape(grid.ImageOrientationPatient, (2, 3))
    steps = np.column_stack([row, column, np.cross(row, column)]) * grid.GridResolution
    vectors = np.frombuffer(grid.VectorGridData, "<f4").reshape(*grid.GridDimensions[::-1], 3)
    points = map_points(fixed.ijk_to_ras, np.indices(fixed.size).reshape(3, -1).T)
    kji = np.linalg.solve(steps, (points * FLIP - grid.ImagePositionPatient).T)[::-1]
    offsets = np.transpose([map_coordinates(vectors[..., axis], kji, order=1, cval=np.nan) for axis in range(3)])
    assert np.abs(points + offsets * FLIP - Wave()(points)).max() < 0.005


@pytest.mark.parametrize("spacing_mm", [0, -1, np.nan, 1e-4])
def test_an_impossible_field_is_refused(tmp_path, fixed, moving, spacing_mm):
    with pytest.raises(mmr.InputError, match="spacing_mm"):
        mmr.write_dicom_registration(Wave(), tmp_path / "reg.dcm", fixed=fixed, moving=moving, spacing_mm=spacing_mm)


def test_one_echo_of_an_enhanced_file_is_referenced_by_its_frames(tmp_path, fixed):
    slices = scanner.series(scanner.noise(), EchoTime=5) + scanner.series(scanner.noise(seed=1), EchoTime=9)
    moving = mmr.read_volume(scanner.save([scanner.enhanced(slices)], tmp_path / "moving"), "1.2")
    mmr.write_dicom_registration(RIGID, tmp_path / "reg.dcm", fixed=fixed, moving=pickle.loads(pickle.dumps(moving)))
    (image,) = pydicom.dcmread(tmp_path / "reg.dcm").RegistrationSequence[1].ReferencedImageSequence
    assert image.ReferencedFrameNumber == list(range(7, 13))


def test_sources_that_cannot_be_referenced_are_refused(tmp_path, fixed, moving):
    for volume, cause in (
        (mmr.Volume(moving.array, moving.ijk_to_ras), "read the moving volume from DICOM"),
        (replace(moving, ijk_to_ras=fixed.ijk_to_ras), "moved or resampled"),
        (read(tmp_path / "bare", FrameOfReferenceUID=""), "no FrameOfReferenceUID"),
    ):
        with pytest.raises(mmr.InputError, match=cause):
            mmr.write_dicom_registration(RIGID, tmp_path / "reg.dcm", fixed=fixed, moving=volume)
    with pytest.raises(mmr.InputError, match="still on the moving grid"):
        mmr.write_dicom_series(moving, tmp_path / "out", fixed=fixed, moving=moving)


def with_gap(voxels, value):
    voxels[1:3, 2:4] = value
    return voxels


@pytest.mark.parametrize("modality", [{}, {"Modality": "MR"}, scanner.PET, {"Modality": "US"}])
@pytest.mark.parametrize(
    ("voxels", "padding", "tolerance"),
    [
        (scanner.noise() - 1024, None, 0),
        (scanner.noise().astype(np.uint16) * 32, None, 0),
        (with_gap(scanner.noise(), -2000), -2000, 0),
        (with_gap(scanner.noise().astype(np.float32), np.nan), None, 0),
        (with_gap(scanner.noise() * 1e-4, 0), 0, 2e-5),
        (with_gap(scanner.noise() * 123.4 - 5e4, np.nan), None, 2e-5),
        (scanner.noise().astype(np.int32) * 1000, None, 2e-5),
        (np.zeros((6, 8, 10), np.float32), None, 0),
    ],
)
def test_a_series_keeps_its_values_and_place(tmp_path, fixed, modality, voxels, padding, tolerance):
    moving = read(tmp_path / "moving", **modality)
    volume = mmr.Volume(voxels, fixed.ijk_to_ras, padding=padding)
    mmr.write_dicom_series(volume, tmp_path / "out", fixed=fixed, moving=moving)
    back = mmr.read_volume(tmp_path / "out")
    missing = np.isnan(voxels) | (voxels == padding)
    assert back.modality == moving.modality
    assert np.allclose(back.ijk_to_ras, fixed.ijk_to_ras, atol=1e-6)
    assert np.array_equal(back.array == back.padding, missing)
    assert np.abs(back.array - voxels.astype(float))[~missing].max() <= tolerance * np.nanmax(np.abs(voxels))


def test_pet_keeps_what_suv_needs(tmp_path):
    fixed = read(tmp_path / "fixed", axes=OBLIQUE)
    drug = scanner.tags(Radiopharmaceutical="FDG µ", RadionuclideTotalDose=4e8, RadiopharmaceuticalStartTime="090000")
    names = {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^Zoë", "SeriesTime": "100000"}
    slices = scanner.series(scanner.noise(), **scanner.PET, **names, RadiopharmaceuticalInformationSequence=[drug])
    for k, piece in enumerate(slices):
        piece.AcquisitionTime = f"10{9 - k:02}00"
        piece.private_block(0x7053, "Philips PET Private Group", create=True).add_new(0, "DS", "0.0005")
    moving = mmr.read_volume(scanner.save(slices, tmp_path / "moving"))
    volume = mmr.Volume(scanner.noise() * 10.0 ** -np.arange(6)[:, None, None], fixed.ijk_to_ras)
    mmr.write_dicom_series(volume, tmp_path / "out", fixed=fixed, moving=moving)

    paths = sorted((tmp_path / "out").iterdir())
    written = pydicom.dcmread(paths[0])
    for keyword in ("Units", "DecayCorrection", "PatientWeight", "PatientName", "SeriesTime", "StudyInstanceUID"):
        assert written.get(keyword) == slices[0].get(keyword)
    assert written.RadiopharmaceuticalInformationSequence[0] == drug
    assert written.AcquisitionTime == "100400"
    assert written[0x70531000].value == 0.0005
    assert written.ImageType[0] == "DERIVED"
    assert written.SeriesInstanceUID != slices[0].SeriesInstanceUID
    assert written.FrameOfReferenceUID == pydicom.dcmread(tmp_path / "fixed/IM0").FrameOfReferenceUID
    assert len(uids_in(tmp_path / "out")) == 6
    image = sitk.ReadImage(list(map(str, paths)), sitk.sitkFloat64)
    assert np.allclose(itk_ijk_to_ras(image), fixed.ijk_to_ras, atol=1e-5)
    errors = np.abs(sitk.GetArrayFromImage(image) - volume.array).max(axis=(1, 2))
    assert (errors <= 2e-5 * volume.array.max(axis=(1, 2))).all()


def test_only_an_earlier_output_is_replaced(tmp_path, fixed, moving):
    out = tmp_path / "out"
    out.mkdir()
    for slices in (6, 4):
        mmr.write_dicom_series(replace(fixed, array=fixed.array[:slices]), out, fixed=fixed, moving=moving)
        assert len(mmr.read_volume(out).array) == slices
    with pytest.raises(mmr.InputError, match="holds an input"):
        mmr.write_dicom_series(fixed, out, fixed=fixed, moving=mmr.read_volume(out))
    (out / "notes.txt").write_text("mine")
    for folder in (out, tmp_path / "moving"):
        with pytest.raises(mmr.InputError, match="holds other files"):
            mmr.write_dicom_series(fixed, folder, fixed=fixed, moving=moving)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["fixed", "moving", "out"]
