import json

import numpy as np
import pytest
from Testing.commands import small_pair
from Testing.io.samples import written

import MultiModalRegLib as mmr
from MultiModalRegLib.io.point_files import read_landmarks, read_points

POINTS = np.array([[1.5, -2, 3], [40, 50.25, -60]])


@pytest.mark.parametrize("axes", ["RAS", "LPS"])
@pytest.mark.parametrize("suffix", [".mrk.json", ".fcsv", ".csv"])
def test_slicer_reads_back_what_it_wrote_mapped(tmp_path, suffix, axes):
    import slicer

    scene, logic = slicer.vtkMRMLScene(), slicer.vtkSlicerMarkupsLogic
    before, after = (scene.AddNode(slicer.vtkMRMLMarkupsFiducialNode()) for _ in range(2))
    for point, label in zip([*POINTS, (0, 0, 0)], ["tip, left", "é", "unplaced"], strict=True):
        before.AddControlPoint(point, label)
    before.UnsetNthControlPointPosition(2)
    source, target = tmp_path / f"a{suffix}", tmp_path / f"b{suffix}"
    kind = slicer.vtkMRMLMarkupsFiducialStorageNode if suffix == ".fcsv" else slicer.vtkMRMLMarkupsJsonStorageNode
    storage = scene.AddNode(kind())
    storage.SetCoordinateSystem(["RAS", "LPS"].index(axes))
    storage.SetFileName(str(source))
    if suffix == ".csv":
        assert logic.ExportControlPointsToCSV(before, str(source), storage.GetCoordinateSystem())
    else:
        assert storage.WriteData(before)

    points = read_points(source)
    assert points.ras[:2] == pytest.approx(POINTS)
    assert points.labels == ["tip, left", "é", "unplaced"]
    points.write_mapped(small_pair().truth, target)

    storage.SetFileName(str(target))
    assert logic.ImportControlPointsFromCSV(after, str(target)) if suffix == ".csv" else storage.ReadData(after)
    mapped = np.array([tuple(after.GetNthControlPointPosition(index)) for index in range(2)])
    assert mapped == pytest.approx(small_pair().truth(POINTS), abs=1e-5)
    assert [after.GetNthControlPointLabel(index) for index in range(3)] == ["tip, left", "é", "unplaced"]
    assert after.GetNumberOfDefinedControlPoints() == 2


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffName;R;A;S\r\none;1,5;-2;3\r\n;;;\r\ntwo;40;50,25;-60\r\n",
        "My points\n\nS (mm)\tL (mm)\tP (mm)\n3\t-1.5\t2\n-60\t-40\t-50.25",
        "x, y, z\n1.5, \N{MINUS SIGN}2, 3\n4e1, 50.25, -60\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    coordinates = "ras" if text.startswith("x") else None
    points = read_points(tmp_path / "a.csv", coordinates)
    assert points.ras == pytest.approx(POINTS)
    points.write_mapped(small_pair().truth, tmp_path / "b.csv")
    assert read_points(tmp_path / "b.csv", coordinates).ras == pytest.approx(small_pair().truth(POINTS), abs=1e-5)


def markups(**fields):
    return json.dumps({"markups": [{"type": "Fiducial", "controlPoints": [{"position": [1, 2, 3]}], **fields}]})


def test_micrometres(tmp_path):
    (tmp_path / "a.mrk.json").write_text(markups(coordinateSystem="LPS", coordinateUnits="um"))
    assert read_points(tmp_path / "a.mrk.json").ras[0] == pytest.approx([-0.001, -0.002, 0.003])


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "x,y,z\n1,2,3", "RAS or LPS"),
        ("a.fcsv", "1,1,2,3", "RAS or LPS"),
        ("a.mrk.json", markups(), "RAS or LPS"),
        ("a.fcsv", "# CoordinateSystem = 2\n1,1,2,3", "IJK"),
        ("a.mrk.json", markups(type="ROI", coordinateSystem="LPS"), "ROI"),
        ("a.mrk.json", markups()[:-9], "truncated"),
        ("a.json", "[]", "markups"),
        ("a.csv", "1,2,3", "No header"),
        ("a.csv", "r,a,s", "no points"),
        ("a.csv", "r,a,s\n1,2,3\n1,nan,3", "Line 3"),
        ("a.csv", "r,a,s\n1,5,2,3", "Line 2 has 4 cells"),
        ("a.csv", "r;a;s\n1.200;2,5;3", "decimal mark"),
        ("a.csv", "label,r,a,s\nA,1,2,3\nB,1,1,1\nTotal:,2,3,4", "Line 4 is a total"),
        ("a.csv", "r,a,s,l,p\n1,2,3,4,5", "two sets"),
    ],
)
def test_refusals_name_the_file(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(mmr.InputError, match=f"{name}.*{cause}"):
        read_points(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "l,p,s\n1,2,3"),
        ("a.fcsv", "# CoordinateSystem = 1\n1,1,2,3"),
        ("a.mrk.json", markups(coordinateSystem="LPS")),
    ],
)
def test_coordinates_must_not_contradict_the_only_files_they_could_be_for(tmp_path, name, text):
    named, bare = written(tmp_path / name, text), written(tmp_path / "bare.csv", "x,y,z\n1,2,3")
    assert read_points(named, "lps").ras[0] == pytest.approx([-1, -2, 3])
    for read in (lambda: read_points(named, "RAS"), lambda: read_landmarks(named, named, "RAS")):
        with pytest.raises(mmr.InputError, match=f"{name} says that its points are LPS, but --coordinates says RAS"):
            read()
    assert np.ravel(read_landmarks(named, bare, "RAS")) == pytest.approx([-1, -2, 3, 1, 2, 3])


def paired(folder, *lists):
    rows = ("".join(f"{label},{n},0,0\n" for n, label in enumerate(labels.split("|"))) for labels in lists)
    files = [written(folder / f"{n}.csv", "label,r,a,s\n" + text) for n, text in enumerate(rows)]
    return read_landmarks(*files)[1][:, 0].tolist()


@pytest.mark.parametrize(
    ("fixed", "moving", "order"),
    [
        ("A|B|C", "C|B|a", [2, 1, 0]),
        ("a|A|B", "B|A|a", [2, 1, 0]),
        ("Left eye|P 01|P 10", "p10|left_eye|P-1", [1, 2, 0]),
        ("\N{LATIN SMALL LETTER E WITH ACUTE}|B|B'", "b'|b|E\N{COMBINING ACUTE ACCENT}", [2, 1, 0]),
        ("F-1|F-2|F-3", "F_1-1|F_1-2|F_1-3", [0, 1, 2]),
        ("F-1|F-2|F-3", "M-2|M-4|M-5", [0, 1, 2]),
        ("A|B|C", "A|B|See", [0, 1, 2]),
        ("A|A|B", "A|A|B", [0, 1, 2]),
        ("||", "C|B|A", [0, 1, 2]),
    ],
)
def test_landmarks_pair_by_label_or_else_by_order(tmp_path, fixed, moving, order):
    assert paired(tmp_path, fixed, moving) == order


@pytest.mark.parametrize(
    ("fixed", "moving", "named"),
    [("A|B|C", "See|B|A", "'C', 'See'"), ("A|A|B", "B|A|A", "'A'"), ("F-1|F-2", "M-2|M-1", "'F-1'")],
)
def test_landmarks_in_other_orders_never_pair_by_order(tmp_path, fixed, moving, named):
    with pytest.raises(mmr.InputError, match=f"different orders.*{named}"):
        paired(tmp_path, fixed, moving)
