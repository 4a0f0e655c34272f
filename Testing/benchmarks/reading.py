"""Time reading DICOM series beside SimpleITK, each from a folder's name to a volume in memory.

    python Testing/benchmarks/reading.py [FOLDER]...

Each folder holds one classic series. A generated CT of 512x512x300 is always included. The figures are medians of
alternating runs with warm imports and file cache. The target is a ratio of at most 1.5.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import MultiModalRegLib as mmr

sys.path.insert(0, str(Path(__file__).parents[2]))
from Testing.io import scanner


def read_with_simpleitk(folder):
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))


def seconds(read, folder):
    start = np.array([time.perf_counter(), time.process_time()])
    read(folder)
    return np.array([time.perf_counter(), time.process_time()]) - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    print("| Series | Ours | SimpleITK | Ratio | Ratio of CPU time |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        slices = scanner.series(scanner.noise((300, 512, 512)), RescaleSlope=1, RescaleIntercept=-1024)
        for folder in [scanner.save(slices, Path(scratch, "generated", "CT")), *arguments.folders]:
            readers = mmr.read_volume, read_with_simpleitk
            runs = [[seconds(read, folder) for read in readers] for _ in range(arguments.runs + 1)]
            ours, theirs = np.median(runs[1:], axis=0)
            wall, cpu = ours / theirs
            name = "/".join(folder.parts[-2:])
            print(f"| {name} | {ours[0] * 1e3:.0f} ms | {theirs[0] * 1e3:.0f} ms | {wall:.2f} | {cpu:.2f} |")


if __name__ == "__main__":
    main()
