import json
from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
import pytest
from Testing.commands import assert_refused, contents, run, summary
from Testing.io import scanner
from Testing.moving_series import rigid

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.time_series import Timing, as_time_series
from MultiModalRegLib.phantoms.torso import phantom


@pytest.fixture(autouse=True)
def bold(fidgeting, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    series = replace(as_time_series(fidgeting.frames), timing=Timing.of_seconds(range(0, 12, 2)))
    mmr.write_time_series(series, "bold.nii.gz")


def voxels(path):
    return np.array([frame.array for frame in mmr.read_time_series(path)])


def transforms(folder):
    return [mmr.read_transform(path) for path in sorted(Path(folder).iterdir())]


def test_all_outputs(fidgeting, capsys):
    outputs = "--output mc.nii.gz --table m.tsv --transforms each --report r.html"
    assert run(f"motion bold.nii.gz --reference 0 {outputs} --title <b>") == 0
    assert "All 6 frames were placed" in capsys.readouterr().out
    assert fidgeting.errors_mm(transforms("each")).max() < 0.2
    inner = np.s_[:, 3:-3, 3:-3, 3:-3]
    assert voxels("mc.nii.gz")[inner].var(axis=0).mean() < 0.2 * voxels("bold.nii.gz")[inner].var(axis=0).mean()
    assert nibabel.load("mc.nii.gz").header.get_zooms()[3] == 2
    report, page = json.loads(Path("r.json").read_bytes()), Path("r.html").read_text("utf-8")
    table = np.genfromtxt("m.tsv", names=True, delimiter="\t")
    assert report["kind"] == "motion" and np.allclose([frame["rot_z"] for frame in report["frames"]], table["rot_z"])
    assert "Framewise displacement" in page and "bold" not in page.replace('weight="bold"', "") and "<b>" not in page

    assert_refused(f"motion bold.nii.gz {outputs}", "--overwrite", capsys)
    mmr.write_time_series(fidgeting.frames[:3], "short.seq.nrrd")
    assert run(f"motion short.seq.nrrd {outputs} --overwrite") == 0
    assert len(transforms("each")) == 3


def test_a_further_transform_and_apply_agree(torso):
    mmr.write_volume(phantom("ct", (30, 24, 28)), "t1.nii")
    mmr.LinearTransform(rigid(torso, (5, 3, 1), (0, 8, 0))).save("to_t1.h5")
    assert run("motion bold.nii.gz --transforms own") == 0
    assert run("motion bold.nii.gz --through to_t1.h5 --like t1.nii --output a.seq.nrrd --transforms whole") == 0
    for chain in ("own to_t1.h5", "whole"):
        assert run(f"apply {chain} bold.nii.gz --like t1.nii --output b.nii --interpolation cubic --overwrite") == 0
        assert np.allclose(voxels("a.seq.nrrd")[:, 6:-6, 6:-6, 6:-6], voxels("b.nii")[:, 6:-6, 6:-6, 6:-6], atol=0.05)


def test_apply_carries_each_frame_and_keeps_labels(torso, fidgeting):
    mmr.write_volume(torso, "like.nii")
    mmr.write_time_series([replace(f, array=np.uint8(f.array > 500) * 7) for f in fidgeting.frames], "labels.nii")
    (turn := mmr.LinearTransform(rigid(torso, (5, 3, 1), (0, 8, 0)))).save("t.h5")
    assert run("apply t.h5 bold.nii.gz --like like.nii --output a.nii --fill 0") == 0
    assert np.allclose(voxels("a.nii")[4], mmr.resample(fidgeting.frames[4], turn, fill=0).array, atol=0.05)
    assert run("apply t.h5 labels.nii --like like.nii --output b.seq.nrrd") == 0
    assert set(np.unique(voxels("b.seq.nrrd"))) == {0, 7}


def test_a_4d_file_gives_its_grid(torso, fidgeting):
    mmr.write_volume(torso, "t1.nii")
    mmr.LinearTransform(np.eye(4)).save("t.h5")
    assert run("apply t.h5 t1.nii --like bold.nii.gz --output a.nii") == 0
    assert np.allclose(mmr.read_volume("a.nii").array, mmr.resample(torso, like=fidgeting.frames[0]).array, atol=0.05)


def test_files_by_pattern_and_a_scan_as_the_reference(torso, fidgeting):
    for number, frame in enumerate(fidgeting.frames):
        mmr.write_volume(frame, f"f{3 * number}.nrrd")
    mmr.write_volume(torso, "sbref.nii")
    assert run("motion f*.nrrd --reference sbref.nii --transforms each --report r.html") == 0
    assert fidgeting.errors_mm(transforms("each")).max() < 0.2


def test_a_blank_first_file_makes_no_label_map_and_a_structure_masks(torso, fidgeting):
    for number, frame in enumerate([replace(torso, array=0 * torso.array), *fidgeting.frames[:2]]):
        mmr.write_volume(frame, f"f{number}.nrrd")
    mmr.write_volume(replace(torso, array=np.uint8(torso.array > 100) + (torso.array > 800)), "parts.nrrd")
    assert run("motion f*.nrrd --output a.seq.nrrd --mask parts.nrrd --mask-structure 1") == 0
    assert mmr.read_time_series("a.seq.nrrd").first.kind == "intensities"
    assert run("motion f*.nrrd --table m.tsv --mask parts.nrrd --mask-structure Liver") == 1


def test_dicom_in_and_out(fidgeting):
    uids = {key: f"1.2.3.{n}" for n, key in enumerate(("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID"))}
    for n, frame in enumerate(fidgeting.frames[:2]):
        tags = {"Modality": "MR", "TemporalPositionIdentifier": n + 1, **uids}
        positions = np.outer(np.arange(44), (0, 0, 9))
        scanner.save(
            scanner.series(frame.array.astype(np.int16), positions, spacing=(8, 8), **tags), Path("in"), f"{n}-"
        )
    assert run("motion in --dicom-series out --output out.nii --transforms each") == 0
    assert np.array_equal(voxels("out"), voxels("out.nii"))
    assert run("apply each in --like in --like-series 1.1 --output again --dicom --interpolation cubic") == 0
    assert np.abs(voxels("again") - voxels("out"))[:, 3:-3, 3:-3, 3:-3].max() <= 1


def test_refusals(torso, capsys):
    mmr.write_volume(torso, "one.nii")
    mmr.write_volume(replace(torso, array=torso.array[1:]), "less.nii")
    nibabel.Nifti1Image(np.zeros((4, 5, 6, 3, 2), np.int16), np.eye(4)).to_filename("echoes.nii")
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("Keep me.", "utf-8")
    Path("few").mkdir()
    mmr.LinearTransform(np.eye(4)).save("few/frame0000.h5")
    cases = {
        "motion one.nii --table m.tsv": "single frame",
        "motion one.nii less.nii --table m.tsv": "different sizes",
        "motion echoes.nii --table m.tsv": "5D",
        "motion bold.nii.gz": "Nothing would be written",
        "motion bold.nii.gz --output bold.nii.gz --overwrite": "is an input",
        "motion bold.nii.gz --output a.mha": "must end in",
        "motion bold.nii.gz --table m.csv": ".tsv",
        "motion bold.nii.gz --table m.tsv --reference 6": "no frame 6",
        "motion bold.nii.gz --table m.tsv --through few/frame0000.h5": "like",
        "motion bold.nii.gz --transforms mine --overwrite": "other files",
        "motion bold.nii.gz --dicom-series out": "from DICOM",
        "apply few bold.nii.gz --like one.nii --output a.nii": "frame0005.h5",
        "register one.nii bold.nii.gz --transform t.h5": "command motion",
    }
    for command, cause in cases.items():
        assert_refused(command, cause, capsys)


def test_manifest_rows(fidgeting):
    rows = ["id,Time series,reference", "first,bold.nii.gz,0.0", "mean,bold.nii.gz,", "lost,gone.nii,Mean"]
    Path("runs.csv").write_text("\n".join(rows), "utf-8")
    assert run("batch runs.csv --output out --no-reports") == 1
    assert {id: row["verdict"] for id, row in summary().items()} == {"lost": "error", "first": "good", "mean": "good"}
    assert float(summary()["first"]["framewise_displacement_mm"]) > 1
    assert fidgeting.errors_mm(transforms("out/first/transforms")).max() < 0.2
    assert {path.name for path in Path("out/mean").iterdir()} == {"corrected.nii.gz", "motion.tsv", "transforms"}

    done = contents(Path("out/mean"))
    Path("runs.csv").write_text("\n".join([rows[0], "first,bold.nii.gz,-1", rows[2]]), "utf-8")
    assert run("batch runs.csv --output out --no-reports") == 0
    assert fidgeting.errors_mm(transforms("out/first/transforms"), -1).max() < 0.2
    assert contents(Path("out/mean")) == done
