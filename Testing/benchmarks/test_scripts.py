"""The benchmarks keep running as the library changes."""

import subprocess
import sys
from pathlib import Path

from Testing.commands import ENVIRONMENT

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
    assert "1/1" in next(line for line in table.splitlines() if line.startswith("| mrphantom-far"))
    assert "Solved: none" in script("score.py", tmp_path, "--peers", "--set", "search=local")
