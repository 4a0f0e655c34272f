from types import SimpleNamespace

import pytest
from Testing.stand_ins import pip

import MultiModalRegLib as mmr
from MultiModalRegLib import cli
from MultiModalRegLib.panel import installation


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


def test_those_who_have_python_gdcm_are_told_how_to_remove_it(batch, capsys, monkeypatch):
    monkeypatch.setattr(installation, "sys", SimpleNamespace(platform="linux"))
    pip.versions["python-gdcm"] = "3.0.24"
    assert batch("--version") == 0
    assert "pip uninstall -y python-gdcm" in capsys.readouterr().err


def test_missing_packages_are_installed_only_on_request_and_without_a_dialog(batch, capsys):
    pip.absent.add("tqdm")
    assert batch("--version") == 1
    assert "--install" in capsys.readouterr().err and not pip.calls
    assert batch("--install") == batch("--version") == 0
    assert [(call["names"], call["asked"]) for call in pip.calls] == [(["tqdm"], False)]
