"""What real RT Structure Sets hold."""

import gzip
import zipfile

import numpy as np
import pytest
from pydicom import uid as uids
from Testing.io.scanner import tags
from Testing.radiotherapy import objects
from Testing.radiotherapy.objects import OBLIQUE, ball, centres, circle, dice, square

import MultiModalRegLib as mmr


@pytest.fixture(scope="module")
def ct(tmp_path_factory):
    return objects.scan(tmp_path_factory.mktemp("ct"))


@pytest.fixture
def read(tmp_path):
    return lambda rois, **values: mmr.read_structures(
        objects.saved(objects.structure_set(rois, **values), tmp_path / "rt.dcm")
    )


def keyhole(z):
    outer, inner = square(-10, 10, z), square(-4, 4, z)[[0, 3, 2, 1]]
    return np.vstack([outer, outer[:1], inner, inner[:1]])


def xor(points):
    return "CLOSEDPLANAR_XOR", points


@pytest.mark.parametrize(
    ("contours", "area"),
    [
        pytest.param(lambda z: [square(-10, 10, z)], 400, id="plain"),
        pytest.param(lambda z: [square(-10, 10, z)[[0, 3, 2, 1, 0]]], 400, id="clockwise, first point repeated"),
        pytest.param(lambda z: [square(-4, 4, z), square(-10, 10, z)], 336, id="hole"),
        pytest.param(lambda z: [square(-10, 10, z), square(-4, 4, z), square(-1, 1, z)], 340, id="island in a hole"),
        pytest.param(lambda z: [square(-10, 10, z), square(-10, -6, z)], 384, id="hole on the edge"),
        pytest.param(lambda z: [keyhole(z)], 336, id="keyhole"),
        pytest.param(lambda z: [square(-10, -5, z), square(5, 10, z)], 50, id="two islands"),
        pytest.param(lambda z: [square(-10, 2, z), square(-2, 10, z)], 272, id="overlap"),
        pytest.param(lambda z: [xor(square(-10, 2, z)), xor(square(-2, 10, z))], 256, id="xor"),
        pytest.param(lambda z: [square(-10, 10, z)] * 2, 400, id="exported twice"),
        pytest.param(lambda z: [square(-10, 10, z), square(0, 5, z)[:2], square(0, 5, z)[:1]], 400, id="slivers"),
    ],
)
def test_areas(read, ct, contours, area):
    structures = read({"A": [contour for z in (28, 30, 32) for contour in contours(z)]})
    assert structures.mask(like=ct).array.sum(axis=(1, 2))[13:18].tolist() == [0, area, area, area, 0]
    assert structures["A"].volume_ml == pytest.approx(area * 6 / 1000, rel=0.005)


@pytest.mark.parametrize(
    ("heights", "others", "length_mm"),
    [
        pytest.param([0, 2, 4, 10, 12, 14], [], 12, id="two lesions"),
        pytest.param([0, 2, 4, 6, 10, 12], [], 12, id="one empty slice"),
        pytest.param([10], range(0, 20, 2), 2, id="one slice"),
        pytest.param([4, 10], range(0, 20, 2), 4, id="two lone slices"),
        pytest.param([0, 4, 8, 12, 16], range(0, 20, 2), 20, id="every other slice drawn"),
        pytest.param([0, 5, 10, 15, 17.5, 20, 22.5, 25], [], 28.75, id="uneven slices"),
        pytest.param([10, 11, 12, 13, 14], np.arange(0.3, 40, 2.5), 5, id="on finer slices than the others"),
        pytest.param([0, 3.27, 6.55, 9.8, 13.08], [], 16.35, id="rounded heights"),
    ],
)
def test_gaps_are_slices_or_empty(read, heights, others, length_mm):
    structures = read({"A": [square(0, 10, z) for z in heights], "Body": [square(-20, 20, z) for z in others]})
    assert structures["A"].volume_ml == pytest.approx(length_mm / 10, rel=0.005)


def test_a_stated_spacing_counts(tmp_path):
    dataset = objects.structure_set({"A": [square(0, 10, 0), square(0, 10, 6)]})
    dataset.ROIContourSequence[0].SourcePixelPlanesCharacteristicsSequence = [tags(SpacingBetweenSlices=3)]
    assert mmr.read_structures(objects.saved(dataset, tmp_path / "rt"))["A"].volume_ml == pytest.approx(0.6, rel=0.005)


@pytest.mark.parametrize("axes", [OBLIQUE, np.eye(3)[[1, 2, 0]], np.diag([-1, 1, -1])])
def test_planes_of_any_direction(tmp_path, read, ct, axes):
    own = objects.scan(tmp_path / "mr", axes=axes)
    structures = read({"A": [(contour @ axes + (0, 0, 30)).round(2) for contour in ball(15.3, (0, 0, 0))]})
    for grid, least in ((own, 0.995), (ct, 0.96)):
        assert (
            dice(structures.mask(like=grid).array, np.linalg.norm(centres(grid) - (0, 0, 30), axis=-1) < 15.3) > least
        )


def test_points_lines_and_empty_structures(read):
    line = np.array([(0, 0, 0), (1, 2, 3), (5, 1, 9.0)])
    structures = read({"Iso": [("POINT", line[1:2])], "Wire": [("OPEN_NONPLANAR", line)], "None": [], "A": ball(5)})
    assert structures.names == ["Iso", "Wire", "None", "A"]
    assert structures["Iso"].lines[0].tolist() == [[-1, -2, 3]]
    assert structures["Wire"].colour == (250, 2, 30)
    for name, cause in (("Iso", "only points or lines"), ("None", "nothing")):
        with pytest.raises(mmr.InputError, match=cause):
            structures.mask(name)
    assert np.array_equal(structures.mask().array, structures.mask("A").array)


def test_one_crooked_structure_leaves_the_others_usable(read):
    structures = read({"Fan": [circle(5, 0), circle(5, 0)[:, ::-1]], "A": ball(5)})
    assert structures.mask("A").array.any()
    with pytest.raises(mmr.InputError, match=r"'Fan' cannot be used.*parallel planes"):
        structures.mask()


def test_choosing_by_name(read):
    names = ["Rückenmark", "PTV_50,4; boost", "lung", "Lung", "L\\R", "2"]
    structures = read(dict.fromkeys(names, ball(5)), SpecificCharacterSet="ISO_IR 100")
    assert structures.names == names
    for typed, meant in {
        " RU\u0308CKENMARK ": [0],
        "PTV_50,4; boost": [1],
        "Lung": [3],
        "lung; rückenmark;": [0, 2],
        "#2": [1],
        "2": [5],
        "4": [3],
    }.items():
        assert structures.select(typed).names == [names[index] for index in meant]
    with pytest.raises(mmr.InputError, match=r"Several.*#3 'lung', #4 'Lung'"):
        structures.mask("LUNG")
    with pytest.raises(mmr.InputError, match=r"no structure 'Heart'.*Rückenmark"):
        structures.mask("Heart")


def test_as_a_volume_the_smaller_structure_shows(tmp_path, read, ct):
    read({"Small": ball(6.3), "Large": ball(15.3)})
    labels = mmr.read_volume(tmp_path / "rt.dcm")
    on_ct, radii = mmr.resample(labels, like=ct).array, np.linalg.norm(centres(ct) - (0, 0, 30), axis=-1)
    assert labels.kind == "labels"
    assert dice(on_ct == 1, radii < 6.3) > 0.97
    assert dice(on_ct > 0, radii < 15.3) > 0.99
    assert np.unique(mmr.read_volume(tmp_path / "rt.dcm", "Large").array).tolist() == [0, 2]


def test_frames_of_reference(tmp_path, read, ct):
    assert not read({"A": ball(5)}, frame=ct.source.frame).mask(like=ct).doubts
    assert "another frame of reference" in read({"A": ball(5)}, frame="1.2.3").mask(like=ct).doubts[0]
    dataset = objects.structure_set({"On CT": ball(5), "On MR": ball(5)}, frame="1.2.3")
    dataset.StructureSetROISequence[1].ReferencedFrameOfReferenceUID = "1.2.4"
    with pytest.raises(mmr.InputError, match="different frames of reference"):
        mmr.carry_structures(mmr.read_structures(objects.saved(dataset, tmp_path / "two")), like=ct)


def test_syntaxes_folders_and_archives(tmp_path):
    dataset = objects.structure_set({"A": ball(9)})
    (tmp_path / "alone").mkdir()
    plain = objects.saved(dataset, tmp_path / "alone/1-1.dcm")
    syntaxes = uids.ExplicitVRLittleEndian, uids.DeflatedExplicitVRLittleEndian
    paths = [objects.saved(dataset, tmp_path / syntax, syntax) for syntax in syntaxes]
    (tmp_path / "rt.gz").write_bytes(gzip.compress(plain.read_bytes()))
    (tmp_path / "bare").write_bytes(plain.read_bytes()[plain.read_bytes().index(b"\x08\0\x16\0") :])
    with zipfile.ZipFile(tmp_path / "rt.zip", "w") as archive:
        archive.write(plain, "a/b")
    right = mmr.read_volume(plain).array
    for path in [*paths, *(tmp_path / name for name in ("alone", "rt.gz", "bare", "rt.zip"))]:
        assert np.array_equal(mmr.read_volume(path).array, right), path
    with pytest.raises(mmr.InputError, match=r"structure sets or segmentations. Give the file of one"):
        mmr.read_structures(tmp_path)


def test_a_plans_folder_gives_its_scan_and_its_structures(tmp_path):
    objects.scan(tmp_path, (4, 8, 8))
    objects.saved(objects.structure_set({"A": ball(5)}), tmp_path / "RS.dcm")
    objects.saved(objects.dose(), tmp_path / "RD.dcm")
    assert mmr.read_volume(tmp_path).modality == "CT"
    assert mmr.read_structures(tmp_path).names == ["A"]
