"""The features as whole processes, with files in and out, beside the ``elastix`` command."""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

from measures import timed
from workloads import milliseconds

import MultiModalRegLib as mmr
from MultiModalRegLib.compute.settings import thread_count

FAILED_VERDICT = 3
FIRST_USE = """
import sys, numpy as np, MultiModalRegLib as mmr
mmr.resample(mmr.Volume(np.eye(3)[None], np.eye(4)), device=sys.argv[1])
"""


class Shell:
    """Runs Python as it runs once installed: with its bytecode compiled, which here goes into a scratch folder."""

    def __init__(self, folder):
        self.folder = folder
        self.environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        self.environment["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")
        home = str(Path(mmr.__file__).parents[1])
        self.environment["PYTHONPATH"] = os.pathsep.join(filter(None, [home, os.environ.get("PYTHONPATH")]))

    def run(self, *command, **variables):
        done = subprocess.run([*map(str, command)], env=self.environment | variables, capture_output=True, text=True)
        if done.returncode not in (0, FAILED_VERDICT):
            raise RuntimeError(done.stderr or done.stdout)

    def ours(self, *arguments):
        self.run(sys.executable, "-m", "MultiModalRegLib", *arguments)


def time_start(times, shell, device):
    times.add("--help", device, partial(shell.ours, "--help"))
    use = partial(shell.run, sys.executable, "-c", FIRST_USE, device)
    cache = {"MULTIMODALREG_CACHE": str(shell.folder / "kernels")}
    use()
    first, later = (timed(use, **cache)[1] for _ in range(2))
    times.cells["import and first kernel", device] = milliseconds(later)
    times.cells["added by an empty kernel cache", device] = milliseconds(first - later)


def time_commands(times, shell, load, with_elastix, thorough):
    def time(row, arguments, note=None, peer=None):
        times.add(row, load.title, partial(shell.ours, *arguments, *common), note, peer)

    def batch():
        shutil.rmtree(folder / "batch", ignore_errors=True)
        shell.ours("batch", folder / "manifest.csv", "--output", folder / "batch", *common)

    folder, transform = load.folder, load.folder / "command.h5"
    # Where auto gives the device, it stays, so that looking for a GPU counts.
    common = ["--overwrite", "--device", "auto" if mmr.select_device().name == load.device else load.device]

    def register(row, suffix, model, resampled, compared, *more):
        pair = [load.file(getattr(load, role), f"{role}.{suffix}") for role in ("fixed", "moving")]
        outputs = ["--transform", transform, *(["--output", folder / f"aligned.{suffix}"] if resampled else [])]
        peer = (
            with_elastix and (compared or thorough) and not more and elastix(shell, *pair, model, resampled and suffix)
        )
        time(row, ["register", *pair, "--model", model, *outputs, *more], note, peer)
        return pair

    def note(_):
        return f"{load.pair.error_mm(mmr.read_transform(transform)):.1f} mm"

    fixed, moving = register("register, transform only", "nrrd", "rigid", False, load.name != "tenfold")
    if load.name == "tenfold" and not thorough:
        return
    register("register, .nrrd in and out", "nrrd", "rigid", True, True)
    register("register, .nii.gz in and out", "nii.gz", "rigid", True, True)
    register("register with a report", "nrrd", "rigid", False, False, "--report", folder / "command.html")
    register("register deformable, .nrrd", "nrrd", "deformable", True, load.name == "medium")
    output = ["--like", moving, "--output", folder / "back.nrrd"]
    time("apply --inverse, deformable", ["apply", transform, fixed, "--inverse", *output])
    (folder / "manifest.csv").write_text("id,fixed,moving\n" + "".join(f"{n},{fixed},{moving}\n" for n in "abcd"))
    times.add("batch of 4", load.title, batch)
    if load.view_spacing_mm:
        views = [load.file(view, f"view{index}.nrrd") for index, view in enumerate(load.views.views)]
        time("mosaic", ["mosaic", *views, "--output", folder / "mosaic.nrrd"])


def elastix(shell, fixed, moving, model, suffix):
    """The command that does the same with SlicerElastix's presets. Without a suffix it writes no volume."""
    from peer_elastix import COMMON, STAGES

    folder = fixed.parent / "elastix"
    folder.mkdir(exist_ok=True)
    command = ["elastix", "-f", fixed, "-m", moving, "-out", folder, "-threads", thread_count()]
    for index, stage in enumerate(STAGES[model], 1):
        # Debian builds no FinalLinearInterpolator.
        settings = COMMON | stage | {"ResampleInterpolator": "FinalBSplineInterpolator"}
        settings["FinalBSplineInterpolationOrder"] = 1
        if suffix and index == len(STAGES[model]):
            settings |= {"WriteResultImage": "true", "ResultImageFormat": suffix, "ResultImagePixelType": "float"}
        lines = [
            f'({key} "{value}")' if isinstance(value, str) else f"({key} {value})" for key, value in settings.items()
        ]
        (folder / f"{index}.txt").write_text("\n".join(lines) + "\n")
        command += ["-p", folder / f"{index}.txt"]
    return partial(shell.run, *command)
