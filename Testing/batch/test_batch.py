import ast
import json
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import SimpleITK as sitk
from Testing.commands import assert_refused, contents, run, summary, write_pair
from Testing.io import scanner

import MultiModalRegLib as mmr
from MultiModalRegLib.batch.fingerprints import input_fingerprint
from MultiModalRegLib.batch.store import Store
from MultiModalRegLib.jobs import pair as pair_job

BATCH = "batch m.csv --output out"


@pytest.fixture
def redone(cohort, capsys):
    """Runs the batch, and gives the ids of the rows that it did not resume."""

    def redone(command=BATCH, code=0):
        capsys.readouterr()
        assert run(command) == code
        return "".join(sorted(line.split()[1].rstrip(":") for line in capsys.readouterr().err.splitlines()))

    return redone


def test_each_row_gets_its_files(cohort):
    assert run(f"{BATCH} --resample nii.gz --jacobian nrrd --uncertainty mha") == 0
    for id, pair in cohort.items():
        assert contents(Path("out", id)).keys() == {
            "transform.h5",
            "report.html",
            "report.json",
            "resampled.nii.gz",
            "jacobian.nrrd",
            "uncertainty.mha",
        }
        doubt = json.loads(Path(f"out/{id}/report.json").read_text())["uncertainty"]
        assert float(summary()[id]["uncertainty_mm"]) == pytest.approx(doubt["median_mm"], abs=0.01)
        assert pair.error_mm(mmr.read_transform(f"out/{id}/transform.h5")) < 1.5
        assert summary()[id]["verdict"] == "good"
        assert f'href="{id}/report.html"' in Path("out/summary.html").read_text("utf-8")


def test_a_bad_row_stops_nothing_and_doubtful_rows_come_first(cohort, monkeypatch):
    verdicts = iter(["good", "check", "failed"])
    monkeypatch.setattr(pair_job, "register", lambda **given: replace(mmr.register(**given), verdict=next(verdicts)))
    lines = Path("m.csv").read_text().splitlines()
    Path("m.csv").write_text("\n".join([*lines[:2], "gone,a/ct.nrrd,gone.nrrd", *lines[2:], "half,a/ct.nrrd,"]))
    assert run(BATCH) == 1
    assert list(summary()) == ["gone", "half", "c", "b", "a"]
    assert "gone.nrrd does not exist" in summary()["gone"]["reasons"]
    assert str(Path.cwd()) not in Path("out/summary.html").read_text("utf-8")
    assert not Path("out/gone").exists()
    Path("m.csv").write_text("\n".join(lines))
    assert run(BATCH) == 3


def pages(folder="out"):
    """All that is meant to be passed on, without its pictures."""
    files = [*Path(folder).glob("**/*.html"), *Path(folder).glob("*/report.json")]
    return re.sub('base64,[^"]*', "", " ".join(file.read_text("utf-8") for file in files))


def test_no_page_names_a_file_a_folder_or_a_series(cohort):
    for number in (1, 2):
        slices = scanner.series(scanner.noise(), SeriesNumber=number, SeriesDescription="Lee", SeriesDate="20200304")
        scanner.save(slices, Path("Lee, A. B."), f"s{number}-")
    shutil.copy("a/mr.nrrd", "Lee.nrrd")
    Path("Lee cut.nrrd").write_bytes(Path("Lee.nrrd").read_bytes()[:900])
    rows = ["Lee, A. B.;a/mr.nrrd;", "a/ct.nrrd;Lee gone;", "a/ct.nrrd;Lee cut.nrrd;", "a;b;Lee", "a/ct.nrrd;Lee.nrrd;"]
    Path("Lee.csv").write_text("fixed;moving;model;patient\n" + "".join(f"{row};Lee\n" for row in rows))
    assert run("batch Lee.csv --output out") == 1
    assert "The fixed input cannot be used." in pages()
    assert "The moving input cannot be used. It does not exist." in pages()
    assert "Registration report: row-" in pages()
    assert "Lee" not in pages() + " ".join(contents(Path("out"))) and "20200304" not in pages()
    assert "Lee 20200304" in next(iter(summary().values()))["reasons"]


@pytest.mark.parametrize("kind", [mmr.InputError, mmr.DeviceError, OSError, KeyError])
def test_no_message_reaches_a_page(cohort, monkeypatch, kind):
    def register(**given):
        raise kind(5, "Lee") if kind is OSError else kind("Lee")

    monkeypatch.setattr(pair_job, "register", register)
    assert run(BATCH) == 1
    assert "Lee" in summary()["a"]["reasons"] and "Lee" not in pages()


def test_public_sentences_have_nothing_filled_in():
    trees = (ast.parse(file.read_text("utf-8")) for file in Path(mmr.__file__).parent.rglob("*.py"))
    values = [
        node.value
        for tree in trees
        for node in ast.walk(tree)
        if getattr(node, "arg", "") == "public" and isinstance(node, ast.keyword)
    ]
    assert len(values) > 5
    for value in values:
        assert isinstance(value, ast.Constant) or ast.unparse(value).endswith(".public"), ast.unparse(value)


def test_the_table_carries_the_manifests_columns(cohort):
    Path("m.csv").write_text(
        'Site,ID,Fixed,moving,z,Verdict,Site\nBonn,a,a/ct.nrrd,a/mr.nrrd,-1.5,"so\nso",=2\nUlm,b,b'
    )
    assert run(f"{BATCH} --no-reports") == 1
    wanted = {"Site": "Bonn", "fixed": "a/ct.nrrd", "z": "-1.5", "manifest_Verdict": "so\nso", "manifest_Site": "'=2"}
    assert wanted.items() <= summary()["a"].items()
    assert (summary()["b"]["Site"], summary()["b"]["z"]) == ("Ulm", "")


def test_a_folder_remembers_its_manifest(redone, capsys):
    redone()
    Path("other.csv").write_text("id,fixed,moving\na,b/ct.nrrd,b/mr.nrrd\nc,c/ct.nrrd,c/mr.nrrd\n")
    assert_refused("batch other.csv --output out", "holds the results of m.csv", capsys)
    assert redone("batch other.csv --output out --overwrite") == "a"
    assert_refused(BATCH, "holds the results of other.csv", capsys)


def test_only_what_is_missing_or_changed_is_redone(redone):
    assert redone() == "abc"
    first = summary()
    assert redone() == ""
    assert summary() == first

    Path("out/a/report.html").unlink()
    dates = Path("b/mr.nrrd").stat()
    pair = write_pair(Path("b"), seed=0)
    os.utime("b/mr.nrrd", ns=(dates.st_atime_ns, dates.st_mtime_ns))
    Path("c/mr.nrrd").touch()
    assert redone() == "ab"
    assert pair.error_mm(mmr.read_transform("out/b/transform.h5")) < 1.5

    Path("m.csv").write_text("model,id,fixed,moving\naffine,c,c/ct.nrrd,c/mr.nrrd\nrigid,a,a/ct.nrrd,a/mr.nrrd\n")
    assert redone() == "c"
    assert json.loads(Path("out/c/report.json").read_text())["settings"]["model"] == "affine"
    assert redone(f"{BATCH} --resample nrrd") == "ac"
    assert redone(f"{BATCH} --search local --no-reports") == "ac"
    assert contents(Path("out/a")).keys() == {"transform.h5"}, "outdated files must not stay beside the new transform"


def test_a_copied_study_resumes(redone, tmp_path_factory, monkeypatch):
    redone()
    monkeypatch.chdir(shutil.copytree(".", tmp_path_factory.mktemp("copy") / "study", copy_function=shutil.copy))
    assert redone() == ""


def test_files_that_the_batch_did_not_write_need_overwrite(redone):
    redone()
    Path("out/a/transform.h5").write_text("corrected by hand")
    Path("out/.multimodalreg/row-b.json").write_text("{")
    assert redone(code=1) == "ab"
    assert "--overwrite" in summary()["a"]["reasons"]
    assert Path("out/a/transform.h5").read_text() == "corrected by hand"
    assert redone(f"{BATCH} --overwrite") == "ab"


def test_inputs_are_never_overwritten(redone, capsys):
    redone()
    kept = Path("out/a/transform.h5").read_bytes()
    Path("m.csv").write_text("id,fixed,moving,initial\na,a/ct.nrrd,a/mr.nrrd,out/a/transform.h5\n")
    redone(f"{BATCH} --overwrite", code=1)
    assert "is an input" in summary()["a"]["reasons"]
    assert Path("out/a/transform.h5").read_bytes() == kept
    shutil.copy("m.csv", "out/summary.csv")
    assert_refused("batch out/summary.csv --output out --overwrite", "is an input", capsys)
    assert_refused(BATCH, "summary.csv exists", capsys)


def test_two_batches_do_not_share_a_folder(cohort, capsys):
    with Store(Path("out"), [], False).opened():
        assert_refused(BATCH, "Another batch", capsys)


def test_names_stay_text(cohort):
    Path("m.csv").write_text("id,fixed,moving\n=1+1,@a,-b\n../<b>x,a/ct.nrrd,a/mr.nrrd\n")
    run(BATCH)
    assert (summary()["'=1+1"]["fixed"], summary()["'=1+1"]["moving"]) == ("'@a", "'-b")
    assert Path("out", summary()["../<b>x"]["folder"]).resolve().parent == Path("out").resolve()
    assert "../&lt;b&gt;x" in Path("out/summary.html").read_text("utf-8")


def test_a_fingerprint_covers_the_files_behind_a_name(tmp_path):
    (tmp_path / "series/out").mkdir(parents=True)
    sitk.WriteImage(sitk.Image([2, 2, 2], sitk.sitkUInt8), tmp_path / "scan.mhd")
    for name in ("series/1", "series/2.dcm"):
        (tmp_path / name).write_text(name)

    def changed_by(name):
        inputs = ["scan.mhd", "series", "series/1"]
        before = [input_fingerprint(tmp_path / path, tmp_path / "series/out") for path in inputs]
        (tmp_path / name).write_text("changed")
        after = [input_fingerprint(tmp_path / path, tmp_path / "series/out") for path in inputs]
        return [path for path, old, new in zip(inputs, before, after, strict=True) if old.digest != new.digest]

    assert changed_by("scan.raw") == ["scan.mhd"]
    assert changed_by("series/2.dcm") == ["series", "series/1"]
    assert changed_by("series/manifest.csv") == changed_by("series/out/lock") == []


def test_a_fingerprint_covers_the_files_that_elastix_names(tmp_path):
    first, second, third = (tmp_path / f"TransformParameters.{number}.txt" for number in range(3))
    shift = '(Transform "TranslationTransform")\n(TransformParameters 1 2 3)\n'
    first.write_text('(Transform "File")\n(TransformFileName "start.tfm")\n')
    second.write_text(f'{shift}(InitialTransformParameterFileName "{first.name}")\n')
    third.write_text(f'{shift}(InitialTransformParameterFileName "{second.name}")\n')
    (tmp_path / "start.tfm").touch()
    digests = {input_fingerprint(third, tmp_path / "out").digest}
    for changed in (tmp_path / "start.tfm", first, second):
        changed.write_text(changed.read_text() + "// edited\n")
        digests.add(input_fingerprint(third, tmp_path / "out").digest)
    assert len(digests) == 4
