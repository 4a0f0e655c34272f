import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image
from Testing.commands import ENVIRONMENT, assert_refused, contents, run, start

import MultiModalRegLib as mmr
from MultiModalRegLib.phantoms.torso import pet_ct_pair
from MultiModalRegLib.registration.options import SETTINGS


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "MultiModalRegLib", "--help"]
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, check=True)
    assert "register" in done.stdout
    assert not re.findall(r"\| +(numpy|scipy|SimpleITK|pydicom|PIL|tqdm)$", done.stderr, re.MULTILINE)


@pytest.mark.parametrize("command", ["register", "batch"])
def test_every_setting_has_a_flag(command, capsys):
    assert run(f"{command} --help") == 0
    flags = re.findall(r"--([\w-]+)", capsys.readouterr().out)
    assert SETTINGS.keys() <= {flag.replace("-", "_") for flag in flags}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("", "COMMAND"),
        ("register ct.nrrd mr.nrrd", "--transform"),
        ("register ct.nrrd mr.nrrd --transform t.h5 --model bent", "'rigid'"),
        ("register ct.nrrd mr.nrrd --transform t.h5 --over", "--over"),
    ],
)
def test_wrong_usage(pair, command, cause, capsys):
    assert_refused(command, cause, capsys, code=2)


def test_demo_prints_the_true_error_and_keeps_an_earlier_picture(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("multimodalreg-demo.png").write_text("mine")
    assert run("demo") == 0
    after, before = re.search(r"True error: (\S+) mm, down from (\S+) mm", capsys.readouterr().out).groups()
    assert float(after) < 2 < 50 < float(before)
    assert Path("multimodalreg-demo.png").read_text() == "mine"
    with Image.open("multimodalreg-demo-2.png") as picture:
        assert picture.size == (960, 640)


if sys.platform != "win32":

    def test_a_terminal_gets_a_progress_bar(pair):
        import termios

        ours, theirs = os.openpty()
        termios.tcsetwinsize(theirs, (24, 100))
        with start("register ct.nrrd mr.nrrd --transform t.h5", stderr=theirs) as process:
            assert process.wait() == 0
        assert re.search(r"\d+%\|.*Reading", os.read(ours, 1 << 16).decode(errors="replace"))
        os.close(ours)
        os.close(theirs)

    def test_termination_while_writing_leaves_nothing(pair):
        before = contents()
        hook = "import os, signal; os.fsync = lambda _: signal.raise_signal(signal.SIGTERM)"
        process = start("register ct.nrrd mr.nrrd --transform t.h5 --output v.nrrd", hook)
        assert process.communicate()[1] == "multimodalreg: interrupted.\n"
        assert process.returncode == 130
        assert contents() == before


def test_registering_plain_files_loads_nothing_that_it_does_not_use(tmp_path):
    pair = pet_ct_pair(size=32)
    paths = [tmp_path / "fixed.nrrd", tmp_path / "moving.nrrd"]
    for volume, path in zip((pair.fixed, pair.moving), paths, strict=True):
        mmr.write_volume(volume, path)
    (tmp_path / "old.h5").touch()
    command = [sys.executable, "-X", "importtime", "-m", "MultiModalRegLib", "register", *paths, "--overwrite"]
    done = subprocess.run(
        [*command, "--transform", tmp_path / "old.h5"], env=ENVIRONMENT, capture_output=True, text=True
    )
    assert "Wrote" in done.stdout
    assert not re.findall(r"\| +(scipy|pydicom|nibabel|PIL|tqdm)$", done.stderr, re.MULTILINE)


def test_a_closed_pipe_fails_nothing(pair):
    reader, writer = os.pipe()
    os.close(reader)
    process = start("register ct.nrrd mr.nrrd --transform t.h5", stdout=writer)
    os.close(writer)
    assert (process.communicate()[1], process.returncode) == ("", 0)
    assert Path("t.h5").exists()
