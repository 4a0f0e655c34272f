"""Kills and full disks lose nothing."""

import itertools
import os
import shutil
import sys
from pathlib import Path

import pytest
from Testing.commands import contents, run, start, summary

import MultiModalRegLib as mmr
from MultiModalRegLib.jobs import pair as pair_job

BATCH = "batch m.csv --output out --resample nrrd"


def matrix(id):
    return mmr.read_transform(f"out/{id}/transform.h5").matrix.tolist()


def test_a_kill_at_any_rename_is_made_good(cohort, monkeypatch):
    """A copy of the folder just before a rename is what a kill there would leave."""
    Path("m.csv").write_text("id,fixed,moving\na,a/ct.nrrd,a/mr.nrrd\n")
    assert run(f"{BATCH} --model affine") == 0
    old, moments, rename = matrix("a"), [], Path.replace
    old_summary = Path("out/summary.csv").read_bytes()

    def watched(source, target):
        if "stage-" not in str(target):
            moments.append(shutil.copytree("out", f"moment{len(moments)}"))
        return rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", watched)
        assert run(BATCH) == 0
    new, files, voxels = matrix("a"), contents(Path("out")).keys(), Path("out/a/resampled.nrrd").read_bytes()
    assert len(moments) == 11
    for moment in moments:
        shutil.rmtree("out")
        Path(moment).rename("out")
        assert matrix("a") in (old, new)
        if matrix("a") == new and Path("out/summary.csv").read_bytes() == old_summary:
            pytest.fail("The old summary vouches for the new result.")
        assert run(BATCH) == 0
        assert (matrix("a"), contents(Path("out")).keys()) == (new, files)
        assert Path("out/a/resampled.nrrd").read_bytes() == voxels


def test_a_process_killed_while_writing_resumes(cohort, capsys):
    die_in_second_row = """
import os, signal
from MultiModalRegLib.jobs import pair
write = pair.write_volume
def half(volume, path):
    write(volume, path)
    if os.path.exists("out/a"):
        os.truncate(path, 1000)
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
pair.write_volume = half
"""
    process = start(BATCH, die_in_second_row)
    process.communicate()
    assert process.returncode != 0
    assert not Path("out/b").exists()
    assert run(BATCH) == 0
    assert "3 good. 1 done earlier" in capsys.readouterr().out
    assert not [name for name in contents(Path("out")) if "stage" in name or "partial" in name]
    assert mmr.read_volume("out/b/resampled.nrrd").array.shape == cohort["b"].fixed.array.shape


def test_an_interrupted_batch_sums_up_what_it_did(cohort, monkeypatch):
    def register(**given):
        if Path("out/a").exists():
            raise KeyboardInterrupt
        return mmr.register(**given)

    monkeypatch.setattr(pair_job, "register", register)
    assert run(BATCH) == 130
    assert [row["verdict"] for row in summary().values()] == ["error", "error", "good"]


def test_a_disk_that_fills_at_any_write_leaves_whole_files(cohort, monkeypatch, capsys):
    Path("m.csv").write_text("id,fixed,moving\na,a/ct.nrrd,a/mr.nrrd\n")
    assert run(f"{BATCH} --model affine") == 0
    old = contents(Path("out/a"))
    shutil.copytree("out", "old")
    for room in itertools.count():
        writes = itertools.count()

        def flush(_, writes=writes, room=room):
            if next(writes) >= room:
                raise OSError(28, "No space left on device")

        shutil.rmtree("out")
        shutil.copytree("old", "out")
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", flush)
            if run(BATCH) == 0:
                break
        assert "No space left on device" in capsys.readouterr().err
        kept = {old[name] == data for name, data in contents(Path("out/a")).items()}
        assert len(kept) == 1, "a row's files are all old or all new"
        assert list(summary()) == ["a"]
    assert room > 5


if sys.platform != "win32":

    def test_writes_that_the_system_cuts_short_lose_nothing(cohort):
        assert run(BATCH) == 0
        before = [contents(Path("out", id)) for id in cohort]
        limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))"
        process = start(f"{BATCH} --model affine", limit)
        assert "3 error" in process.communicate()[0]
        assert process.returncode == 1
        assert summary()["a"]["reasons"] == "report.html: File too large."
        assert [contents(Path("out", id)) for id in cohort] == before
