"""Time every feature through every interface, on phantoms from 32 cubed to 218 million voxels, beside the peers.

Cells are milliseconds: the median of up to five runs, or a single slow run. Round brackets hold the true error and
the verdict. Square brackets hold the peer's time, on as many threads, and how many times as fast we are. Set
MULTIMODALREG_THREADS to limit both. Exits with 1 if any feature stopped with an error.
"""

import secrets
import shutil
import sys
import tempfile
import time
from argparse import ArgumentParser
from importlib import import_module
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2]))

import features_api
import features_commands
from workloads import SIZES, Times, Workload, installed

import MultiModalRegLib as mmr

TITLES = {
    "start": "Start-up (ms)",
    "api": "API (ms) [SimpleITK]",
    "metrics": "CT to CT by metric, medium (ms)",
    "mosaics": "Mosaic of 4 by measure, medium (ms)",
    "blends": "Compound by blend (ms)",
    "commands": "Whole process (ms) [elastix]",
    "slicer": "Scene and panel (ms)",
}
PARTS = [part for part in TITLES if part != "blends"]


def measure(arguments, device, tables, scratch):
    parts, thorough = arguments.parts, arguments.thorough
    files = installed("files, commands and SimpleITK", "SimpleITK", "nibabel", "isal", "pydicom")
    peer = import_module("peer_simpleitk") if files else None
    commands = files and "commands" in parts
    elastix = commands and installed("elastix", "itk") and shutil.which("elastix")
    if commands and not shutil.which("elastix"):
        print("Left out, for want of the command: elastix.")
    scene = "slicer" in parts and installed("scene and panel", "slicer")
    panel = scene and installed("panel", "PySide6")
    shell = features_commands.Shell(scratch)
    if "start" in parts:
        features_commands.time_start(tables["start"], shell, device)
    for name in arguments.sizes:
        began = time.perf_counter()
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            load = Workload(name, arguments.seed, device, Path(folder))
            if "api" in parts:
                features_api.time_engine(tables["api"], load, peer, thorough)
                if files:
                    features_api.time_files(tables["api"], load, peer, thorough)
            if name == "medium" and "metrics" in parts:
                features_api.time_metrics(tables["metrics"], load)
            if name == "medium" and "mosaics" in parts:
                features_api.time_mosaics(tables["mosaics"], tables["blends"], load)
            if commands:
                features_commands.time_commands(tables["commands"], shell, load, elastix, thorough)
            if scene:
                import_module("features_slicer").time_slicer(tables["slicer"], load, panel, thorough)
        print(f"{name}, {load.title}: done in {time.perf_counter() - began:.0f} s", flush=True)


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto", choices=("auto", "cpu", "cuda"))
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="metrics and mosaics need medium")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: a fresh one")
    parser.add_argument("--patience", type=float, default=0.3, help="seconds after which a cell is not repeated")
    parser.add_argument("--thorough", action="store_true", help="also the slow features and peers on large sizes")
    arguments = parser.parse_args()
    choice = mmr.select_device(arguments.device)
    print(f"{choice.reason} Seed {arguments.seed}.", flush=True)
    tables = {
        part: Times(title, arguments.patience, part not in ("metrics", "mosaics")) for part, title in TITLES.items()
    }
    try:
        with tempfile.TemporaryDirectory() as scratch:
            measure(arguments, choice.name, tables, Path(scratch))
    finally:
        for table in tables.values():
            table.show()
    return int(any(table.stopped for table in tables.values()))


if __name__ == "__main__":
    sys.exit(main())
