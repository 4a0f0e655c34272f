"""What we write, as pydicom, highdicom and SimpleITK read it."""

import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from PIL import Image, ImageDraw
from Testing.radiotherapy import objects
from Testing.radiotherapy.objects import OBLIQUE, RIGID, ball, dice

import MultiModalRegLib as mmr

LINE = np.array([(0, 0, 30), (1, 2, 33), (5, 1, 39), (9, 9, 30.0)])
ROIS = {
    "Hülle 殻": ball(16.3) + ball(11.3) + ball(5.3),
    "Tumour": ball(8.3, (9, 0, 30)),
    "Empty": [],
    "Marks": [("POINT", LINE[:1]), ("OPEN_NONPLANAR", LINE)],
}


@pytest.fixture(scope="module")
def structures(tmp_path_factory):
    dataset = objects.structure_set(ROIS, SpecificCharacterSet="ISO_IR 192")
    return mmr.read_structures(objects.saved(dataset, tmp_path_factory.mktemp("structures") / "rt.dcm"))


@pytest.fixture
def mr(tmp_path):
    return objects.scan(tmp_path / "mr", (25, 51, 53), axes=OBLIQUE, Modality="MR", PatientID="Target")


def painted(drawing, folder, scale=7):
    """Each contour on the image that it refers to, by a reader that knows no holes."""
    images = sorted(map(pydicom.dcmread, folder.iterdir()), key=lambda image: image.InstanceNumber)
    planes = {
        image.SOPInstanceUID: (image, Image.new("1", (scale * image.Columns, scale * image.Rows))) for image in images
    }
    for contour in drawing.ContourSequence:
        image, picture = planes[contour.ContourImageSequence[0].ReferencedSOPInstanceUID]
        axes = np.reshape(image.ImageOrientationPatient, (2, 3))
        offsets = np.reshape(contour.ContourData, (-1, 3)) - image.ImagePositionPatient
        assert np.abs(offsets @ np.cross(*axes)).max() < 0.001
        ImageDraw.Draw(picture).polygon(((offsets @ axes.T + 0.5) * scale).ravel().tolist(), 1)
    return np.array([np.array(picture)[scale // 2 :: scale, scale // 2 :: scale] for _, picture in planes.values()])


def test_a_structure_set(tmp_path, structures, mr):
    carried = mmr.carry_structures(structures, RIGID, like=mr)
    mmr.write_structures(carried, tmp_path / "out.dcm")
    tags = pydicom.dcmread(tmp_path / "out.dcm")
    assert (tags.SOPClassUID.name, tags.PatientID) == ("RT Structure Set Storage", "Target")
    assert tags.ApprovalStatus == "UNAPPROVED"
    assert [roi.ROIName for roi in tags.StructureSetROISequence] == list(ROIS)
    assert {roi.ReferencedFrameOfReferenceUID for roi in tags.StructureSetROISequence} == {mr.source.frame}
    assert {each.RTROIInterpretedType for each in tags.RTROIObservationsSequence} == {"ORGAN"}
    shell, tumour, empty, marks = tags.ROIContourSequence
    assert tumour.ROIDisplayColor == [250, 2, 30]
    assert dice(painted(shell, tmp_path / "mr"), carried.mask("#1").array) > 0.98
    assert "ContourSequence" not in empty
    assert [contour.ContourGeometricType for contour in marks.ContourSequence] == ["POINT", "OPEN_NONPLANAR"]

    again = mmr.read_structures(tmp_path / "out.dcm")
    assert dice(again.mask(like=mr).array, carried.mask().array) > 0.999
    assert [each.volume_ml for each in again] == pytest.approx([each.volume_ml for each in structures], rel=0.01)


@pytest.mark.parametrize("finer_mm", [2.2, 1.5])
def test_outputs_lie_on_the_true_slices_of_an_uneven_scan(tmp_path, structures, finer_mm):
    heights = [*range(6, 30, 3), *np.arange(30, 54, finer_mm)]
    ct = objects.scan(tmp_path / "ct", (len(heights), 64, 64), positions=[(-32, -32, z) for z in heights])
    mmr.write_structures(structures.select("Tumour"), tmp_path / "out.dcm", like=ct)
    areas = painted(pydicom.dcmread(tmp_path / "out.dcm").ROIContourSequence[0], tmp_path / "ct").sum(axis=(1, 2))
    assert areas @ np.gradient(heights) / 1000 == pytest.approx(structures["Tumour"].volume_ml, rel=0.05)

    mmr.write_structures(structures.select("Tumour"), tmp_path / "out.dcm", like=ct, format="SEG")
    frames = pydicom.dcmread(tmp_path / "out.dcm").PerFrameFunctionalGroupsSequence
    written = [each.PlanePositionSequence[0].ImagePositionPatient[2] for each in frames]
    first = np.abs(np.subtract(heights, written[0])).argmin()
    assert list(map(float, written)) == pytest.approx(heights[first : first + len(written)])
    assert mmr.read_structures(tmp_path / "out.dcm")[0].volume_ml == pytest.approx(structures[1].volume_ml, rel=0.05)


@pytest.mark.parametrize("format", ["RTSTRUCT", "SEG"])
def test_a_lesion_between_the_wide_slices_of_an_uneven_scan_is_kept(tmp_path, format):
    heights = [*range(10), *range(17, 42, 8)]
    ct = objects.scan(tmp_path / "ct", (len(heights), 64, 64), positions=[(-32, -32, z) for z in heights])
    lesion = np.zeros(ct.array.shape, np.uint8)
    lesion[19:22, 30:35, 30:35] = 1
    mmr.write_volume(mmr.Volume(lesion, ct.ijk_to_ras), tmp_path / "lesion.nrrd")
    mmr.write_structures(mmr.read_structures(tmp_path / "lesion.nrrd"), tmp_path / "out.dcm", like=ct, format=format)
    (kept,) = mmr.read_structures(tmp_path / "out.dcm")
    assert kept.region.corners_ras[:, 2].mean() == pytest.approx(17)


def test_contours_that_cancel_become_keyholes(tmp_path):
    ct = objects.scan(tmp_path / "ct")
    dataset = objects.structure_set({"A": [("CLOSEDPLANAR_XOR", each) for each in ball(14.3) + ball(8.3)]})
    structures = mmr.read_structures(objects.saved(dataset, tmp_path / "in.dcm"))
    mmr.write_structures(structures, tmp_path / "out.dcm", like=ct)
    (drawing,) = pydicom.dcmread(tmp_path / "out.dcm").ROIContourSequence
    assert dice(painted(drawing, tmp_path / "ct"), structures.mask(like=ct).array) > 0.98


def test_lone_slices_keep_their_thickness(tmp_path):
    ct = objects.scan(tmp_path / "ct")
    dataset = objects.structure_set({"Seeds": [objects.square(0, 5, z) for z in (20, 26)], "Body": ball(20)})
    seeds = mmr.read_structures(objects.saved(dataset, tmp_path / "in.dcm")).select("Seeds")
    mmr.write_structures(seeds, tmp_path / "out.dcm", like=ct)
    assert mmr.read_structures(tmp_path / "out.dcm")[0].volume_ml == pytest.approx(0.1)


def test_a_segmentation_of_empty_segments(tmp_path, structures, mr):
    mmr.write_structures(structures.select("Empty"), tmp_path / "out.dcm", like=mr, format="SEG")
    assert not highdicom.seg.segread(tmp_path / "out.dcm").pixel_array.any()
    assert mmr.read_structures(tmp_path / "out.dcm")["Empty"].region is None


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_a_segmentation(tmp_path, structures, mr, kind):
    ct = objects.scan(tmp_path / "ct")
    names = list(ROIS)[:3]
    pixels = np.stack([structures.mask(name, like=ct).array for name in names[:2]] + [ct.array > 0], axis=-1)
    given = {"BINARY": pixels, "FRACTIONAL": 0.8 * pixels, "LABELMAP": structures.labels(ct).array}[kind]
    objects.highdicom_segmentation(tmp_path / "ct", given, names, kind).save_as(tmp_path / "in.dcm")
    carried = mmr.carry_structures(mmr.read_structures(tmp_path / "in.dcm"), RIGID, like=mr)
    mmr.write_structures(carried, tmp_path / "out.dcm")

    seg = highdicom.seg.segread(tmp_path / "out.dcm")
    assert (seg.SegmentationType, seg.SegmentsOverlap) == {"LABELMAP": ("BINARY", "NO")}.get(kind, (kind, "YES"))
    assert [segment.SegmentLabel for segment in seg.SegmentSequence] == names
    second = seg.get_segment_description(2)
    assert second.segmented_property_type.meaning == "Liver"
    assert np.allclose(
        highdicom.color.CIELabColor(
            *second.RecommendedDisplayCIELabValue / np.array([655.35, 257, 257]) - (0, 128, 128)
        ).to_rgb(),
        (200, 80, 30),
        atol=2,
    )
    uids = [each.image[1] for each in mr.source.slices]
    read = seg.get_pixels_by_source_instance(uids, assert_missing_frames_are_empty=True)
    assert read.max() == pytest.approx(0.8 if kind == "FRACTIONAL" else 1)
    for index, name in enumerate(names[:2]):
        assert np.array_equal(read[..., index] > 0.5, carried.mask(name).array)
    assert np.array_equal(mmr.read_structures(tmp_path / "out.dcm").labels(mr).array, carried.labels().array)


def test_a_layered_file(tmp_path, structures, mr):
    carried = mmr.carry_structures(structures, RIGID, like=mr, form="voxels")
    mmr.write_structures(carried, tmp_path / "out.seg.nrrd")
    image = sitk.ReadImage(tmp_path / "out.seg.nrrd")
    assert np.array_equal(sitk.GetArrayFromImage(image)[..., 1] == 2, carried.mask("Tumour").array)
    again = mmr.read_structures(tmp_path / "out.seg.nrrd")
    assert [(each.name, each.colour) for each in again] == [(each.name, each.colour) for each in structures]
    assert np.allclose(again.grid.ijk_to_ras, mr.ijk_to_ras)
    assert np.array_equal(again.mask("#1").array, carried.mask("#1").array)


def test_one_label_map_takes_no_overlap(tmp_path, structures, mr):
    with pytest.raises(mmr.InputError, match=r"'Tumour' overlaps.*seg.nrrd"):
        mmr.write_structures(structures, tmp_path / "out.nii", like=mr)
    mmr.write_structures(structures.select("Tumour"), tmp_path / "out.nii", like=mr)
    assert np.unique(mmr.read_volume(tmp_path / "out.nii").array).tolist() == [0, 2]


@pytest.mark.parametrize(("name", "format"), [("a.seg.nrrd", None), ("a.dcm", "SEG"), ("a.dcm", "RTSTRUCT")])
def test_names_stay_text(tmp_path, mr, name, format):
    dataset = objects.structure_set({"L\\R:=1\nencoding: raw": ball(6)})
    mmr.write_structures(
        mmr.read_structures(objects.saved(dataset, tmp_path / "in")), tmp_path / name, like=mr, format=format
    )
    assert mmr.read_structures(tmp_path / name).names == [("L/R" if format else "L\\R") + ":=1 encoding: raw"]
