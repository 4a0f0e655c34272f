import runpy
import sys

import pytest
import slicer
from Testing.extension.update_lists import MODULE
from Testing.stand_ins import pip

import MultiModalRegLib as mmr
from MultiModalRegLib import cli

SCRIPT = MODULE / "Resources/Scripts/batch.py"


@pytest.fixture
def batch(application, monkeypatch, tmp_path):
    """Runs the script as Slicer does, and returns the code that Slicer is told to exit with."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", [str(SCRIPT), *arguments])
        slicer.app.exit_codes.clear()
        runpy.run_path(str(SCRIPT), run_name="__main__")
        (code,) = slicer.app.exit_codes
        return code

    return run


def test_exit_codes_are_the_command_lines(batch, pair, capsys):
    mmr.write_volume(pair.fixed, "ct.nrrd")
    mmr.write_volume(pair.moving, "mr.nrrd")
    assert batch("--", "register", "ct.nrrd", "mr.nrrd", "--transform", "t.h5") == 0
    assert pair.error_mm(mmr.read_transform("t.h5")) < 1.5
    assert batch("register", "ct.nrrd", "nothing.nrrd", "--transform", "u.h5") == 1
    assert batch("register", "--no-such-flag") == batch() == 2
    assert "Traceback" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("error", "code"),
    [(SystemExit(3), 3), (SystemExit(), 0), (SystemExit("No."), 1), (KeyboardInterrupt(), 130), (ImportError(), 1)],
)
def test_slicer_exits_whatever_is_raised(batch, monkeypatch, error, code):
    def main(_):
        raise error

    monkeypatch.setattr(cli, "main", main)
    assert batch("demo") == code


def test_missing_packages_are_installed_only_on_request_and_without_a_dialog(batch, capsys):
    pip.absent.add("tqdm")
    assert batch("--version") == 1
    assert "--install" in capsys.readouterr().err and not pip.calls
    assert batch("--install") == batch("--version") == 0
    assert [(call["names"], call["asked"]) for call in pip.calls] == [(["tqdm"], False)]
