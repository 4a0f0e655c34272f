"""The manual's Python examples run, and its links and option table are true."""

import re
from pathlib import Path

import pytest

import MultiModalRegLib as mmr
from MultiModalRegLib.phantoms.torso import pet_ct_pair, phantom
from MultiModalRegLib.registration.options import SETTINGS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", ["README.md", "docs/api.md"])
def test_examples_align_the_pair(page, tmp_path, monkeypatch):
    pair = pet_ct_pair(size=(64, 48, 56))
    monkeypatch.chdir(tmp_path)
    mmr.write_volume(pair.fixed, "ct.nrrd")
    mmr.write_volume(pair.moving, "pet.nii.gz")
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)), {})
    assert pair.error_mm(mmr.read_transform("pet_to_ct.h5")) < 3


def test_the_examples_of_checks_and_reports_run(tmp_path, monkeypatch, capsys):
    pair = pet_ct_pair(size=(64, 48, 56))
    monkeypatch.chdir(tmp_path)
    body = pair.fixed.array > -500
    names = {"mmr": mmr, "fixed": pair.fixed, "moving": pair.moving, "transform": pair.truth}
    names |= {"fixed_points": pair.points, "moving_points": pair.truth(pair.points)}
    names["fixed_labels"] = mmr.Volume(body, pair.fixed.ijk_to_ras)
    names["moving_labels"] = mmr.Volume(body, pair.truth.matrix @ pair.fixed.ijk_to_ras)
    for page in ("docs/quality.md", "docs/reports.md"):
        exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)), names)
    assert capsys.readouterr().out.startswith("good The landmarks agree")
    assert Path("check.html").exists() and Path("case.json").exists()


def test_the_example_of_motion_correction_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    mmr.write_time_series([phantom("mr", (32, 24, 28), seed=seed) for seed in range(2)], "bold.nii.gz")
    page = (ROOT / "docs/motion.md").read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    assert capsys.readouterr().out.startswith("good") and len(mmr.read_time_series("corrected.nii.gz")) == 2


def test_every_option_is_described():
    text = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert [name for name in SETTINGS if f"`{name}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], name
