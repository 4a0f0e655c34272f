"""The benchmarks keep running as the library changes."""

import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
from Testing.commands import ENVIRONMENT

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import affine

WITHOUT_READERS = """
import os, runpy, sys
sys.modules.update(dict.fromkeys(["SimpleITK", "pydicom", "nibabel"]))
del sys.argv[0]
sys.path.insert(0, os.path.dirname(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def script(name, *arguments):
    command = [sys.executable, "-c", WITHOUT_READERS, Path(__file__).with_name(name), *arguments]
    return subprocess.run(command, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_packed_trials_are_scored_without_the_file_readers(tmp_path):
    script("pack.py", "--only", "mrphantom-far-0", "--output", tmp_path)
    table = script("score.py", tmp_path, "--peers")
    assert "| mrphantom-far    | 1 of 1 " in table
    assert "Solved: none" in script("score.py", tmp_path, "--peers", "--set", "search=local")


def test_labelled_trials_are_scored_by_dice_over_the_labels_that_both_have(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    fixed, moving = np.zeros((2, 4, 4, 12), np.uint8)
    fixed[..., 0:4], fixed[..., 6:8], fixed[..., 11] = 1, 2, 3
    moving[..., 2:6], moving[..., 8:10] = 1, 2
    labels = {"fixed_labels": mmr.Volume(fixed, np.eye(4)), "moving_labels": mmr.Volume(moving, np.eye(4))}
    trial = import_module("trials").Trial("bars-subjects-0", labels, {})
    assert trial.dice(np.eye(4)) == (50 + 0) / 2
    assert trial.dice(affine(shift=(2, 0, 0))) == 100
