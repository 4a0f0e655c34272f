"""What each release stored opens, and gives the values that it gave then."""

import json
from pathlib import Path

import numpy as np
import pytest
from Testing.commands import run, summary
from Testing.scene import mrml

import MultiModalRegLib as mmr


@pytest.fixture
def expected():
    return json.loads(Path("expected.json").read_bytes())


def test_transforms(expected):
    for name, mapped in expected["transforms"].items():
        assert np.allclose(mmr.read_transform(name)(np.array(expected["points"])), mapped, atol=1e-4), name


def test_volume_headers(expected):
    for name in expected["headers"]["files"]:
        volume = mmr.read_volume(name)
        assert (volume.modality, volume.padding, volume.oriented) == ("US", -7, False), name
        assert np.array_equal(volume.array, np.arange(120).reshape(4, 5, 6)), name
        assert np.allclose(volume.ijk_to_ras, expected["headers"]["ijk_to_ras"], atol=1e-4), name


def test_scene_shows_its_result_and_can_be_put_back(session, scene, tab, expected):
    session.load(Path("scene.mrb").absolute())
    stored, result = expected["scene"], tab.result.chosen.value
    assert [field.widget.currentNode().GetName() for field in (tab.fixed, tab.moving)] == ["CT", "MR"]
    assert tab.settings["model"].value == "affine"
    assert tab.result.verdict.text == stored["verdict"].capitalize()
    assert tab.logic.record(result).reasons == stored["reasons"]
    for change, place in ((tab.logic.put_back, "before"), (tab.logic.apply, "after")):
        change(result)
        for node in (tab.moving.value, scene.GetFirstNodeByName("Points")):
            assert np.allclose(mrml.shown(node, np.array(stored["before"])), stored[place], atol=0.01)


def test_batch_is_taken_up_without_registering_again():
    row, transform = summary("results")["p01"], Path("results/p01/transform.h5").read_bytes()
    assert run("batch cohort.csv --output results") == 0
    assert row.items() <= summary("results")["p01"].items()
    assert Path("results/p01/transform.h5").read_bytes() == transform
    assert "<img" in Path("results/summary.html").read_text("utf-8")


def test_a_new_report_has_the_fields_of_a_stored_one_and_agrees_with_it(expected):
    stored = json.loads(Path("results/p01/report.json").read_bytes())
    assert run("register ct.nii.gz mr.nii.gz --transform new.h5 --report new.html") == 0
    new = json.loads(Path("new.json").read_bytes())
    assert stored.keys() <= new.keys() and stored["settings"].keys() <= new["settings"].keys()
    points = np.array(expected["points"])
    then, now = (mmr.LinearTransform(np.array(report["fixed_to_moving_ras"]))(points) for report in (stored, new))
    assert np.allclose(then, mmr.read_transform("results/p01/transform.h5")(points), atol=1e-3)
    assert np.linalg.norm(then - now, axis=1).max() < mmr.read_volume("ct.nii.gz").spacing_mm.min() / 2
