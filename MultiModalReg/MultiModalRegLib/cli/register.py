"""Align MOVING to FIXED, and say how far to trust the result."""

from argparse import ArgumentParser, Namespace

from ..jobs.arguments import CHOICES, OPTIONAL_FILES
from ..registration.options import SETTINGS, Options
from .flags import add_choices, add_overwrite, add_pair, add_settings, add_title, flag, given, path
from .terminal import exit_code, run_job

_OUTPUTS = {
    "transform": ("--transform", "T.h5", "The transform, in ITK's format, which Slicer reads."),
    "resampled": ("--output", "V.nii.gz", "MOVING resampled on the grid of FIXED: .nii.gz, .nii, .nrrd or .mha."),
    "jacobian": ("--jacobian", "J.nii.gz", "The local change of volume, on the grid of FIXED."),
    "uncertainty": (
        "--uncertainty",
        "U.nii.gz",
        "The error map: for each voxel of FIXED, the mm that the true error stays under 9 times in 10.",
    ),
    "report": ("--report", "R.html", "A report with pictures. R.json is written beside it."),
    "rival": ("--rival", "T.h5", "Another pose that fits about as well, if there is one. Try it with --initial."),
    "dicom_registration": ("--dicom-registration", "R.dcm", "A DICOM Spatial Registration. Both inputs must be DICOM."),
    "dicom_series": ("--dicom-series", "FOLDER", "The resampled MOVING as a DICOM series. Both inputs must be DICOM."),
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s FIXED MOVING --transform T.h5 [--output V.nii.gz] [options]"
    add_pair(parser)
    add_overwrite(parser)
    outputs = parser.add_argument_group("outputs")
    for role, (name, metavar, text) in _OUTPUTS.items():
        outputs.add_argument(name, dest=role, metavar=metavar, type=path, help=text, required=role == "transform")
    add_title(outputs)
    inputs = parser.add_argument_group("further inputs")
    for role, text in OPTIONAL_FILES.items():
        inputs.add_argument(flag(role), metavar="FILE", type=path, help=text)
    add_choices(inputs, CHOICES)
    add_settings(parser, SETTINGS.values())


def run(arguments: Namespace) -> int:
    from ..jobs.pair import PairJob

    outputs = given(arguments, _OUTPUTS)
    if "report" in outputs:
        from ..report.document import report_files

        outputs["report"], outputs["report_data"] = report_files(outputs["report"])
    inputs = given(arguments, ["fixed", "moving", *OPTIONAL_FILES])
    options = Options(**given(arguments, SETTINGS))
    job = PairJob(inputs, outputs, options, given(arguments, CHOICES), title=arguments.title)
    return exit_code([run_job(job, arguments.overwrite).verdict])
