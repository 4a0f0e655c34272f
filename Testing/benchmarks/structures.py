"""Time and memory to carry 50 structures on a 512x512x200 CT through a deformation.

    python -m Testing.benchmarks.structures [--threads 2] [--inverse] [--folder FOLDER]

Each format runs `multimodalreg apply` from file to file in a process of its own, which includes reading the CT. The
figures for the carrying alone come from the same process. --inverse carries through the deformation's inverse.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from pathlib import Path

import numpy as np

import MultiModalRegLib as mmr

SHAPE, SPACING = (200, 512, 512), (0.977, 0.977, 2.0)
FILES = ("rtstruct.dcm", "seg.dcm", "layers.seg.nrrd")


def contours(centre, radii, rng, heights):
    """A lobed ellipsoid, with a point for each 2 mm of its outline."""
    lobes, phase = rng.integers(2, 6), rng.uniform(0, 6)
    for z in heights[np.abs(heights - centre[2]) < radii[2]]:
        scale = np.sqrt(1 - ((z - centre[2]) / radii[2]) ** 2)
        angles = np.linspace(0, 2 * np.pi, int(np.pi * radii[0] * scale) + 8, endpoint=False)
        reach = scale * (1 + 0.08 * np.sin(lobes * angles + phase + z / 30))
        x, y = centre[0] + radii[0] * reach * np.cos(angles), centre[1] + radii[1] * reach * np.sin(angles)
        yield np.column_stack([x, y, np.full(len(x), z)]).round(2)


def make(folder):
    """A body that spans the scan, two lungs, a liver, a spinal cord, and 45 organs and targets of 10 to 90 mm."""
    from Testing.radiotherapy import objects

    rng = np.random.default_rng(0)
    ct = objects.scan(folder / "ct", SHAPE, SPACING)
    heights = np.arange(SHAPE[0]) * SPACING[2] + ct.ijk_to_ras[2, 3]
    shapes = [((0, 0, 30), (190, 125, 900)), ((0, 80, 30), (6, 6, 600)), ((-50, 0, -70), (95, 75, 70))]
    shapes += [((side, 0, 100), (60, 85, 110)) for side in (-85, 85)]
    shapes += [(rng.uniform((-120, -60, -110), (120, 60, 170)), rng.uniform(5, 45, 3)) for _ in range(45)]
    rois = {f"Structure {n}": list(contours(*shape, rng, heights)) for n, shape in enumerate(shapes, 1)}
    structures = mmr.read_structures(objects.saved(objects.structure_set(rois), folder / FILES[0]))
    mmr.write_structures(structures, folder / FILES[1], like=ct, format="SEG")
    mmr.write_structures(structures, folder / FILES[2], like=ct)
    lattice = np.diag([20, 20, 20, 1.0])
    lattice[:3, 3] = ct.corners_ras.min(axis=0) - 60
    bent = mmr.DeformableTransform(objects.RIGID.matrix, rng.normal(0, 4, (27, 32, 32, 3)), lattice)
    bent.save(folder / "bent.h5")


def measure(folder, name, flags):
    from MultiModalRegLib.cli import main
    from MultiModalRegLib.jobs import radiotherapy

    figures, carry = {}, radiotherapy.carry_structures

    def timed(*arguments, **keywords):
        wall, cpu = time.perf_counter(), time.process_time()
        carried = carry(*arguments, **keywords)
        figures.update(carry_s=time.perf_counter() - wall, carry_cpu_s=time.process_time() - cpu)
        return carried

    radiotherapy.carry_structures = timed
    files = folder / "bent.h5", folder / name, "--like", folder / "ct", "--output", folder / f"carried-{name}"
    assert main(["apply", *map(str, files), "--overwrite", "--device", "cpu", *flags]) == 0
    figures.update(all_cpu_s=time.process_time(), peak_gb=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)
    print(json.dumps(figures))


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--threads", default="2")
    parser.add_argument("--folder", type=Path, help="Keeps the generated files for the next run.")
    parser.add_argument("--only", choices=("make", *FILES), help="One step, in this process.")
    parser.add_argument("--inverse", action="store_true")
    arguments = parser.parse_args()
    flags = ["--threads", arguments.threads, *["--inverse"] * arguments.inverse]
    if arguments.only == "make":
        return make(arguments.folder)
    if arguments.only:
        return measure(arguments.folder, arguments.only, flags)
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        command = [sys.executable, "-m", __spec__.name, "--folder", folder, *flags, "--only"]
        if not (folder / "bent.h5").exists():
            subprocess.run([*command, "make"], check=True)
        for name in FILES:
            start = time.perf_counter()
            output = subprocess.run([*command, name], check=True, stdout=subprocess.PIPE, text=True).stdout
            figures = {"all_s": time.perf_counter() - start, **json.loads(output.splitlines()[-1])}
            print(f"{name:16}", ", ".join(f"{key} {value:.2f}" for key, value in figures.items()))


if __name__ == "__main__":
    main()
