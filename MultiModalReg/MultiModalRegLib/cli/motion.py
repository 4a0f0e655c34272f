"""Correct the motion in a time series, such as fMRI, dynamic PET or a 4D CT.

Frames count from 0. Among the settings, the fixed scan is the reference and the moving one is the time series.
"""

from argparse import ArgumentParser, Namespace

from ..errors import InputError
from ..jobs.motion_arguments import INTERPOLATION, MOTION_CHOICES, MOTION_FILES, MOTION_STRUCTURES
from ..registration.options import SETTINGS, Options
from .flags import add_overwrite, add_settings, add_title, flag, given, path
from .terminal import exit_code, run_job

_OUTPUTS = {
    "corrected": ("--output", "V.nii.gz", "The corrected series, interpolated once: .nii.gz, .nii or .seq.nrrd."),
    "table": ("--table", "M.tsv", "Each frame's six parameters, framewise displacement and verdict."),
    "transforms": ("--transforms", "FOLDER", "A folder for each frame's transform, named frame0000.h5 and so on."),
    "report": ("--report", "R.html", "A report with the motion plot. R.json is written beside it."),
    "dicom_series": ("--dicom-series", "FOLDER", "The corrected series as DICOM. The inputs must be DICOM."),
}
_SETTINGS = {name: setting for name, setting in SETTINGS.items() if name != "preset"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s SERIES [--output V.nii.gz] [--table M.tsv] [--reference mean|N|FILE] [options]"
    text = "A 4D NIfTI file, a .seq.nrrd, a DICOM folder, or 3D files in their order, also as a pattern such as f*.nii."
    parser.add_argument("frames", metavar="SERIES", type=path, nargs="+", help=text)
    text = (
        "What the frames are aligned with: their mean pose, the frame with this number, or another scan. "
        "-1 is the last frame. Default: mean."
    )
    parser.add_argument("--reference", metavar="mean|N|FILE", default="mean", help=text)
    add_overwrite(parser)
    outputs = parser.add_argument_group("outputs, of which one is needed")
    for role, (name, metavar, text) in _OUTPUTS.items():
        outputs.add_argument(name, dest=role, metavar=metavar, type=path, help=text)
    add_title(outputs)
    inputs = parser.add_argument_group("further inputs")
    text = "A transform from the reference on to the scan of --like, such as EPI to T1. Repeat it for a chain."
    inputs.add_argument("--through", metavar="T.h5", type=path, action="append", default=[], help=text)
    for role, text in MOTION_FILES.items():
        inputs.add_argument(flag(role), metavar="FILE", type=path, help=text)
    for name, text in MOTION_CHOICES.items():
        metavar = "NAMES" if name in MOTION_STRUCTURES else "KEY"
        inputs.add_argument(flag(name), metavar=metavar, nargs="+" if name == "series" else None, help=text)
    add_settings(parser, [INTERPOLATION, *_SETTINGS.values()])


def run(arguments: Namespace) -> int:
    from ..jobs.patterns import matching
    from ..jobs.time_series import MotionJob, motion_inputs, named_reference

    if not (outputs := given(arguments, _OUTPUTS)):
        raise InputError("Nothing would be written. Pass --output, --table, --transforms, --report or --dicom-series.")
    if "report" in outputs:
        from ..report.document import report_files

        outputs["report"], outputs["report_data"] = report_files(outputs["report"])
    # Windows' shells leave patterns to the program.
    inputs = motion_inputs([file for each in arguments.frames for file in matching(each)], arguments.through)
    inputs |= given(arguments, MOTION_FILES)
    if (reference := named_reference(arguments.reference or "mean")) is None:
        inputs["reference"], reference = path(arguments.reference), "mean"
    choices = given(arguments, [*MOTION_CHOICES, "interpolation"])
    if "series" in choices:
        choices["series"] = ";".join(choices["series"])
    job = MotionJob(inputs, outputs, Options(**given(arguments, _SETTINGS)), reference, choices, title=arguments.title)
    return exit_code([run_job(job, arguments.overwrite).verdict])
