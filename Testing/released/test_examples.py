"""The examples in each release's manual run as they stood there."""

import glob
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import slicer
from Testing.commands import small_pair, summary
from Testing.extension.examples import add_example_nodes
from Testing.fan_views import views_of
from Testing.io import scanner
from Testing.scene import mrml

import MultiModalRegLib as mmr
from MultiModalRegLib.cli import main


@pytest.fixture
def manual(release, tmp_path, monkeypatch):
    """For each page, its blocks as language and text. The test then works in an empty folder."""
    _, *parts = re.split(r"^== (\S+)$", Path("examples.txt").read_text("utf-8"), flags=re.MULTILINE)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    blocks = (re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE) for text in parts[1::2])
    return dict(zip(parts[::2], blocks, strict=True))


def run_page(blocks, **names):
    """Run the Python, and the commands but for those that show a syntax or need a cluster. Returns the names."""
    names["mmr"] = mmr
    for language, text in blocks:
        if language == "python":
            exec(text, names)
        for line in re.findall(r"^multimodalreg (?!.*(?:\[|--scheduler))(.*)", text, re.MULTILINE):
            words = [name for word in shlex.split(line) for name in sorted(glob.glob(word)) or [word]]  # noqa: PTH207
            assert main(words) == 0, line
    return names


def write(volume, *names):
    for name in names:
        Path(name).parent.mkdir(exist_ok=True)
        if Path(name).suffix:
            mmr.write_volume(volume, name)
        else:
            scanner.save(scanner.series_of(volume), Path(name))


def write_views(phantom, *names):
    for name, view, truth in zip(names, phantom.views, phantom.truths, strict=False):
        write(replace(view, ijk_to_ras=truth.inverse().matrix @ view.ijk_to_ras), name)


def assert_aligns(name):
    assert small_pair().error_mm(mmr.read_transform(name)) < 3


@pytest.mark.parametrize(
    ("page", "transform"),
    [("README.md", "pet_to_ct.h5"), ("api.md", "pet_to_ct.h5"), ("reports.md", "t.h5")],
)
def test_registration(manual, page, transform):
    pair = small_pair()
    write(pair.fixed, "ct.nrrd", "ct_folder", "ct")
    write(pair.moving, "pet.nii.gz", "pet_folder", "pet")
    points = {"fixed_points": pair.points, "moving_points": pair.truth(pair.points)}
    run_page(manual[page], fixed=pair.fixed, moving=pair.moving, **points)
    assert_aligns(transform)


def test_command_line(manual, scene):
    pair = small_pair()
    write(pair.fixed, "ct_folder", "study_folder")
    write(pair.moving, "pet_folder")
    write(
        mmr.Volume((pair.moving.array > pair.moving.array.mean()).astype(np.uint8), pair.moving.ijk_to_ras),
        "tumour_on_pet.nrrd",
    )
    storage = slicer.vtkMRMLMarkupsJsonStorageNode()
    storage.SetFileName(str(Path("targets_on_ct.mrk.json").absolute()))
    assert storage.WriteData(mrml.point_list(scene, pair.points))
    run_page(manual["command-line.md"])
    assert_aligns("pet_to_ct.h5")
    assert Path("targets_on_pet.mrk.json").exists() and mmr.read_volume("tumour_on_ct.nrrd").array.any()


def test_files(manual):
    write(small_pair().moving, "t1.nii.gz")
    small_pair().truth.save("moving_to_ct.h5")
    run_page(manual["files.md"])
    assert_aligns("moving_to_ct.tfm")


def test_dicom(manual):
    pair = small_pair()
    write(pair.fixed, "ct")
    write(pair.moving, "pet")
    first = scanner.series(scanner.noise(), Modality="MR", SeriesNumber=7, EchoNumbers=1, EchoTime=2)
    same = {name: first[0][name].value for name in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")}
    second = scanner.series(scanner.noise(seed=1), Modality="MR", SeriesNumber=7, EchoNumbers=2, EchoTime=4, **same)
    for number, image in enumerate(first + second, 1):
        image.InstanceNumber = number
    scanner.save(first + second, Path("study"))
    names = run_page(manual["dicom.md"])
    assert np.array_equal(names["volume"].array, scanner.noise(seed=1))
    assert mmr.read_volume("pet_on_ct").array.shape == pair.fixed.array.shape


def test_batches(manual):
    pair = small_pair()
    write(pair.fixed, "p01/CT", "p02/ct.nii.gz")
    write(pair.moving, "p01/PET", "p02/t1.nii.gz")
    write(mmr.Volume((pair.fixed.array > -500).astype(np.uint8), pair.fixed.ijk_to_ras), "p02/pelvis.nrrd")
    write_views(views_of(4, "chain"), "liver/1.nrrd", "liver/2.nrrd")
    write_views(views_of(4, "chain"), "a.nrrd", "b.nrrd", "c.nrrd")
    verdicts = {}
    for manifest in (text for language, text in manual["batch.md"] if language == "csv"):
        Path("cohort.csv").write_text(manifest)
        run_page(manual["batch.md"])
        verdicts |= {name: row["verdict"] for name, row in summary("results").items()}
        shutil.rmtree("results")
    assert verdicts == dict.fromkeys(["p01", "p02", "liver", "baby"], "good")


def test_classic_method(manual):
    pair = small_pair()
    write(pair.fixed, "ct.nrrd")
    write(pair.moving, "mr.nrrd")
    Path("ellipses.csv").write_text(dict(manual["classic.md"])["csv"])
    names = run_page(manual["classic.md"], fixed=pair.fixed, moving=pair.moving)
    assert np.array_equal(mmr.read_volume("body.nrrd").array, names["body"].array) and Path("undo.h5").exists()


def test_studies(manual):
    pair, phantom = small_pair(), views_of(4, "chain")
    write(pair.fixed, "ct.nrrd")
    write(pair.moving, "mr.nrrd")
    write_views(phantom, "a.nrrd", "b.nrrd", "c.nrrd")
    # The page shows Python and the command as two ways to the same file, and a command replaces no file.
    for language in ("python", ""):
        blocks = [block for block in manual["studies.md"] if block[0] == language]
        run_page(blocks, fixed=pair.fixed, moving=pair.moving, views=phantom.views)
        for name in ("capture.svg", "mi.svg"):
            Path(name).unlink()


def test_mosaics(manual, scene, logic):
    phantom, untracked = views_of(4, "chain"), views_of(4, tracked=False)
    write_views(phantom, "a.nrrd", "b.nrrd", "c.nrrd")
    write_views(phantom, "us/a.nrrd", "us/b.nrrd")
    poses = [truth.inverse().matrix for truth in untracked.truths]
    names = run_page(
        manual["mosaicing.md"],
        logic=logic,
        view_nodes=[logic.add_volume(mmr.read_volume(name), name) for name in ("a.nrrd", "b.nrrd")],
        views=untracked.views,
        probe_to_tracker=poses,
        later_views=untracked.views[:2],
        later_poses=poses[:2],
    )
    assert names["done"].verdict == names["stitched"].verdict == "good"
    assert names["calibration"].residual_mm < 1.5


def test_slicers_console(manual, session, application):
    add_example_nodes(session)
    names = run_page(manual["slicer.md"], slicer=slicer)
    assert names["errors"].after_mm.mean() < 1.5
    assert names["frames"].verdicts == ("good", "good")
