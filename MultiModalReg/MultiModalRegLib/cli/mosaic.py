"""Align overlapping 3D ultrasound views, and compound them into one volume."""

from argparse import ArgumentParser, Namespace
from contextlib import suppress

from ..errors import InputError
from ..mosaicing.options import MOSAIC_SETTINGS, MosaicOptions
from .flags import add_overwrite, add_settings, add_title, given, path
from .terminal import exit_code, run_job

_OUTPUTS = {
    "mosaic": ("--output", "V.nrrd", "The mosaic: .nrrd, .mha, .nii or .nii.gz."),
    "coverage": ("--coverage", "C.nrrd", "The number of views that have measured each voxel."),
    "report": ("--report", "R.html", "A report with pictures. R.json is written beside it."),
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s VIEW VIEW... --output V.nrrd [options]"
    parser.add_argument(
        "views",
        metavar="VIEW",
        nargs="+",
        type=path,
        help="2 to 256 volumes, or patterns such as us/*.nrrd. The first stays in place.",
    )
    text = "An ITK transform for each view to start from. Default: the headers."
    parser.add_argument("--initial", metavar="T.h5", nargs="+", type=path, default=[], help=text)
    add_overwrite(parser)
    outputs = parser.add_argument_group("outputs")
    for role, (name, metavar, text) in _OUTPUTS.items():
        outputs.add_argument(name, dest=role, metavar=metavar, type=path, help=text, required=role == "mosaic")
    text = "A folder for each view's ITK transform. That of a second view liver.nrrd is 02-liver-to-mosaic.h5."
    outputs.add_argument("--transforms", metavar="DIR", type=path, help=text)
    add_title(outputs)
    add_settings(parser, MOSAIC_SETTINGS.values())


def run(arguments: Namespace) -> int:
    from ..jobs.patterns import matching
    from ..jobs.stitching import StitchingJob, mosaic_inputs, surplus_outputs, transform_outputs
    from ..report.document import report_files

    # Windows' shells leave patterns to the program.
    views, initial = (
        [file for each in paths for file in matching(each)] for paths in (arguments.views, arguments.initial)
    )
    inputs, outputs = mosaic_inputs(views, initial), given(arguments, _OUTPUTS)
    if "report" in outputs:
        outputs["report"], outputs["report_data"] = report_files(outputs["report"])
    if (folder := arguments.transforms) is not None:
        outputs |= transform_outputs(folder, views) | surplus_outputs(folder, views)
    job = StitchingJob(inputs, outputs, MosaicOptions(**given(arguments, MOSAIC_SETTINGS)), title=arguments.title)
    if made := folder is not None and not folder.exists():
        if not folder.parent.is_dir():
            raise InputError(f"The folder {folder.parent} does not exist. Create it, or choose another.")
        folder.mkdir()
    try:
        return exit_code([run_job(job, arguments.overwrite).verdict])
    finally:
        if made:
            # This only succeeds if nothing was written.
            with suppress(OSError):
                folder.rmdir()
