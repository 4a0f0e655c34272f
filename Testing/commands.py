"""Small scans on disk, and the command line run on them."""

import csv
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import MultiModalRegLib as mmr
from MultiModalRegLib.cli import main
from MultiModalRegLib.phantoms.torso import mr_ct_pair

ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(mmr.__file__).parents[1])}


@cache
def small_pair(seed=0):
    return mr_ct_pair(seed, size=(56, 42, 50), shift_mm=30, degrees=15)


def write_pair(folder, seed=0):
    """Writes ct.nrrd and mr.nrrd."""
    pair = small_pair(seed)
    folder.mkdir(parents=True, exist_ok=True)
    mmr.write_volume(pair.fixed, folder / "ct.nrrd")
    mmr.write_volume(pair.moving, folder / "mr.nrrd")
    return pair


def run(command):
    return main(command.split())


def start(command, before="", **options):
    """The command in a process of its own, after the Python code ``before``."""
    script = f"import sys\n{before}\nfrom MultiModalRegLib.cli import main\nsys.exit(main(sys.argv[1:]))"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", script, *command.split()], env=ENVIRONMENT, **pipes | options)


def contents(folder=Path()):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_refused(command, cause, capsys, code=1):
    """One line that names the cause, and no file made or changed."""
    before = contents()
    capsys.readouterr()
    assert run(command) == code
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("multimodalreg: error: ")
    assert cause in line
    assert contents() == before


def summary(folder="out"):
    """The rows of a batch's summary by id, in their order."""
    with Path(folder, "summary.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["id"]: row for row in csv.DictReader(file)}
