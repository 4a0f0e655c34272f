"""Run batch.py's commands with Slicer's MRML library preloaded, as the application links it, and check the exit codes.

A package that brings its own GDCM or ITK can bind to Slicer's instead, and crash the process. For Linux:

    python -m Testing.extension.check_preloaded
"""

import os
import runpy
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from Testing.extension.update_lists import MODULE, ROOT

EXIT_CODES = {
    "--install": 0,
    "demo": 0,
    "series ct": 0,
    "register ct mr --transform t.h5 --output v.nii.gz --report r.html --dicom-registration r.dcm --dicom-series s": 0,
    "apply t.h5 mr.nrrd --like ct --output applied.mha": 0,
    "mosaic a.nrrd b.nrrd --output mosaic.nrrd": 0,
    "batch cohort.csv --output results": 0,
    "register ct nothing.nrrd --transform u.h5": 1,
    "register --no-such-flag": 2,
    "register ct.nrrd noise.nrrd --transform n.h5": 3,
}


def write_inputs(folder):
    from pydicom import uid as uids
    from Testing.commands import write_pair
    from Testing.fan_views import views_of
    from Testing.io import scanner

    import MultiModalRegLib as mmr

    pair = write_pair(folder)
    for name, volume, syntax in (("ct", pair.fixed, uids.JPEGLosslessSV1), ("mr", pair.moving, uids.JPEGLSLossless)):
        for path in list(scanner.save(scanner.series_of(volume), folder / name).iterdir()):
            scanner.transcode(path, syntax)
    for name, view in zip("ab", views_of(2, "chain").views, strict=True):
        mmr.write_volume(view, folder / f"{name}.nrrd")
    mmr.write_volume(mmr.Volume(scanner.noise(pair.moving.array.shape), pair.moving.ijk_to_ras), folder / "noise.nrrd")
    (folder / "cohort.csv").write_text("id,fixed,moving\nfiles,ct.nrrd,mr.nrrd\ndicom,ct,mr\n")


def run_as_slicer(arguments):
    """Run the script in this process, and end with the code that it tells Slicer to exit with."""
    import slicer
    from Testing.stand_ins import desktop, scenes

    desktop.start(scenes.Session())
    sys.argv = [str(MODULE / "Resources/Scripts/batch.py"), *arguments]
    runpy.run_path(sys.argv[0], run_name="__main__")
    (code,) = slicer.app.exit_codes
    return code


def main():
    library = Path(find_spec("slicer_core").submodule_search_locations[0], "libMRMLCore.so")
    assert library.is_file()
    search_path = os.pathsep.join([str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])])
    environment = os.environ | {"LD_PRELOAD": str(library), "PYTHONPATH": search_path}
    wrong = 0
    with TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        for command, expected in EXIT_CODES.items():
            child = [sys.executable, "-m", __spec__.name, "--", *command.split()]
            run = subprocess.run(child, cwd=folder, env=environment, capture_output=True, text=True)
            print(f"Exit code {run.returncode}, expected {expected}: {command}")
            if run.returncode != expected or "cannot be preloaded" in run.stderr:
                wrong += 1
                print(run.stdout, run.stderr)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(run_as_slicer(sys.argv[1:]) if sys.argv[1:] else main())
