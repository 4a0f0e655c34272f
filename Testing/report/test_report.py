import base64
import io
import json
import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image
from Testing.commands import small_pair
from Testing.io import scanner

import MultiModalRegLib as mmr
from MultiModalRegLib.evaluation.uncertainty import Uncertainty
from MultiModalRegLib.geometry.matrices import affine, map_points
from MultiModalRegLib.phantoms.torso import phantom_pair
from MultiModalRegLib.registration.result import Stage
from MultiModalRegLib.report.overlays import Comparison
from MultiModalRegLib.report.planes import Shader


class Report(HTMLParser):
    def __init__(self, folder, *arguments, **settings):
        super().__init__()
        mmr.write_report(*arguments, folder / "r.html", **settings)
        self.html, self.json = (folder / "r.html").read_text("utf-8"), (folder / "r.json").read_text("utf-8")
        self.data, self.tags, self.text = json.loads(self.json, parse_constant=pytest.fail), [], ""
        self.feed(self.html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def case():
    pair = small_pair()
    return mmr.register(pair.fixed, pair.moving), pair.fixed, pair.moving


def test_the_page_and_its_json_tell_the_result(tmp_path, case):
    pair, result = small_pair(), case[0]
    targets = pair.truth(pair.points)
    targets[0] = np.nan
    report = Report(tmp_path, *case, landmarks=(pair.points, targets))
    for text in (*result.reasons, result.device_reason, mmr.__version__, "Jacobian", "Convergence", "research use"):
        assert text in report.text
    assert (report.data["version"], report.data["kind"], report.data["verdict"]) == (1, "registration", "good")
    assert report.data["fixed_to_moving_ras"] == result.transform.matrix.tolist()
    assert mmr.Options(**report.data["settings"]) == result.options
    assert report.data["jacobian"]["min"] == pytest.approx(1)
    errors = np.linalg.norm(result.transform(pair.points) - targets, axis=1)[1:]
    assert report.data["landmarks"]["after"]["each_mm"] == pytest.approx(errors)
    assert f"{errors.max():.2f}" in report.text
    sources = [attributes.get("src") or attributes.get("href") for _, attributes in report.tags]
    pictures = [base64.b64decode(source.removeprefix("data:image/jpeg;base64,")) for source in filter(None, sources)]
    assert [Image.open(io.BytesIO(picture)).size for picture in pictures] == [(320, 320)] * 24


def test_no_identifier_or_folder_gets_in_and_names_stay_text(tmp_path, case):
    fixed = replace(case[1], patient_id="PID-4711", modality="<i>")
    moving = replace(case[2], patient_id="PID-0815")
    result = replace(
        mmr.register(fixed, moving), device_reason="CPU, as no GPU can be used: /home/Ann Lee/.cache/kernels is locked."
    )
    names = {"fixed": r"C:\Ann Lee\pid-4711.nrrd", "moving": '/Ann Lee/<script>"é&.nrrd'}
    report = Report(tmp_path, result, fixed, moving, names=names)
    for secret in ("pid-", "ann lee", str(tmp_path).lower()):
        assert secret not in (report.html + report.json).lower()
    assert '<script>"é&.nrrd' in report.text
    assert not {"script", "i"} & {tag for tag, _ in report.tags}


def test_a_file_named_for_another_inputs_patient_does_not_name_them(tmp_path, case):
    tags = {"PatientID": "PID-4711", "PatientName": "Lee^Annika", "PatientBirthDate": "19610203"}
    scan = mmr.read_volume(scanner.save(scanner.series(scanner.noise(), **tags), tmp_path / "scan"))
    fixed, moving = replace(case[1], patient_id=scan.patient_id, identifiers=scan.identifiers), case[2]
    names = {"moving": "lee_annika_19610203_pid-4711_t1.nrrd"}
    report = Report(tmp_path, mmr.register(fixed, moving), fixed, moving, names=names)
    assert "\N{HORIZONTAL ELLIPSIS}_" * 4 + "t1.nrrd" in report.text


def test_the_error_map_is_red_and_ringed_at_the_worst_place(tmp_path, case):
    result, fixed, moving = case
    spot_ras = fixed.centre_ras + np.array([60, -20, 40])
    grid = affine(8 * np.eye(3), spot_ras - 160)
    distances_mm = 8 * np.linalg.norm(np.indices((41, 41, 41)) - 20, axis=0)
    doubt = Uncertainty(mmr.Volume(12 * np.exp(-((distances_mm / 50) ** 2)), grid), np.ones((41, 41, 41), bool))
    report = Report(tmp_path, replace(result, uncertainty=doubt), fixed, moving)
    assert report.data["uncertainty"]["worst_ras"] == pytest.approx(spot_ras)
    assert "may be 12.0 mm off" in report.text
    sources = {attributes["alt"]: attributes["src"] for tag, attributes in report.tags if tag == "img"}
    for plane in Comparison(fixed, moving, result.transform).through(spot_ras).planes:
        picture = Image.open(io.BytesIO(base64.b64decode(sources[f"Error, {plane.name.lower()}"].split(",")[1])))
        column, row, depth = np.rint(map_points(np.linalg.inv(plane.pixel_to_ras), spot_ras)).astype(int)
        red, _, blue = picture.getpixel((column, row))
        assert depth == 0 and red > blue + 50 and min(picture.getpixel((column + 17, row))) > 200


def test_landmarks_that_steered_are_no_independent_check(tmp_path, case):
    pair = small_pair()
    steered = replace(case[0], steering_ras=pair.points[:4])
    report = Report(tmp_path, steered, *case[1:], landmarks=(pair.points, pair.truth(pair.points)))
    assert report.data["landmarks"]["numbers"] == list(range(5, len(pair.points) + 1))


def test_a_deformations_page_has_one_jacobian_range(tmp_path, case):
    report = Report(tmp_path, mmr.register(*case[1:], model="deformable"), *case[1:])
    stated = "{min:.2f} to {max:.2f}".format(**report.data["jacobian"])
    assert re.findall(r"\d\.\d\d to \d+\.\d\d", report.text) == [stated]


def test_a_rival_is_shown_where_it_lies(tmp_path, case):
    plain, doubted = (Report(tmp_path, replace(case[0], rival=rival), *case[1:]) for rival in (None, case[0].transform))
    pictures = {attributes["alt"]: attributes["src"] for tag, attributes in doubted.tags[::-1] if tag == "img"}
    assert "Rival" not in plain.text and pictures["Rival, axial"] == pictures["After, axial"]


def test_a_failed_result_far_from_the_scan_is_still_reported(tmp_path, case):
    lost = mmr.LinearTransform(affine(shift=(5000, 0, 0)))
    stages = (Stage("empty", ()), Stage("flat", (1.0, np.nan, 1.0)))
    result = replace(case[0], transform=lost, verdict=mmr.Verdict.FAILED, score=np.nan, convergence=stages)
    report = Report(tmp_path, result, *case[1:])
    assert (report.data["verdict"], report.data["score"]) == ("failed", None)


def test_planes_agree_only_after_the_transform():
    pair = phantom_pair("mr", "mr", size=48, noise=0)
    view = Comparison(pair.fixed, pair.moving, pair.truth)
    before, after = (np.abs(view.fixed - view.moving[when]).mean() for when in ("Before", "After"))
    assert after < 0.03 < 0.15 < before


def test_planes_face_as_their_letters_say():
    volume = small_pair().fixed
    for plane in Comparison(volume, volume, mmr.LinearTransform(np.eye(4))).planes:
        points = plane.points_ras
        leftwards, upwards = points[0, 0] - points[0, 1], points[0, 0] - points[1, 0]
        assert "RAS"[leftwards.argmax()] + "RAS"[upwards.argmax()] == plane.edges
        assert leftwards.max() == pytest.approx(upwards.max())


@pytest.mark.parametrize("dtype", [bool, np.float16, ">i2", np.uint64])
def test_any_pixel_type_is_shaded(dtype):
    voxels = np.zeros((6, 6, 6), dtype)
    voxels[2:4, 2:4, 2:4] = 1
    assert Shader(mmr.Volume(voxels, np.eye(4)))(np.array([[0.0, 0, 0], [2, 2, 2], [9, 9, 9]])).tolist() == [0, 1, 0]
