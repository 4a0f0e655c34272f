"""Do every row of a CSV manifest, here or on a Dask cluster.

The columns fixed and moving name a pair. Optional columns are id, and any further input or setting of register, such
as fixed_mask or model. The column views lists the files of a mosaic instead, and time_series names what to correct
for motion.
Paths start at the manifest's folder. Run the command again to resume.
"""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from ..jobs.arguments import CHOICES
from ..registration.options import SETTINGS
from .flags import add_settings, given, path
from .terminal import exit_code, log, progress_bar, say

if TYPE_CHECKING:
    from ..batch.summary import Entry

_FORMATS = ("nii.gz", "nii", "nrrd", "mha")
_MOST_SHOWN = 30


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s MANIFEST.csv --output DIR [options]"
    parser.add_argument("manifest", metavar="MANIFEST.csv", type=path, help="A table with one row for each case.")
    text = "The folder for the results: summary.html, summary.csv and a folder for each row."
    parser.add_argument("--output", metavar="DIR", type=path, required=True, help=text)
    parser.add_argument("--resample", choices=_FORMATS, help="Also write the aligned volumes, in this format.")
    parser.add_argument("--jacobian", choices=_FORMATS, help="Also write the local change of volume, in this format.")
    text = "Also write the error maps: for each voxel, the mm that the true error stays under 9 times in 10."
    parser.add_argument("--uncertainty", choices=_FORMATS, help=text)
    parser.add_argument("--dicom", action="store_true", help="Also write a DICOM registration and resampled series.")
    parser.add_argument("--no-reports", action="store_true", help="Leave out the rows' own reports.")
    text = "The Dask scheduler whose workers run the rows, such as tcp://head:8786. Default: run on this machine."
    parser.add_argument("--scheduler", metavar="ADDRESS", help=text)
    text = "Also replace files that this batch did not write, and the results of another manifest."
    parser.add_argument("--overwrite", action="store_true", help=text)
    metavar, text = CHOICES["coordinates"]
    parser.add_argument("--coordinates", metavar=metavar, help=text)
    add_settings(parser, SETTINGS.values(), "settings for rows that do not give their own")


def run(arguments: Namespace) -> int:
    from ..batch import summary
    from ..batch.execution import run_batch
    from ..batch.manifest import read_manifest
    from ..batch.rows import Defaults
    from ..compute.progress import Progress

    defaults = Defaults(
        settings=given(arguments, [*SETTINGS, "coordinates"]),
        volume_suffix=arguments.resample and f".{arguments.resample}",
        jacobian_suffix=arguments.jacobian and f".{arguments.jacobian}",
        uncertainty_suffix=arguments.uncertainty and f".{arguments.uncertainty}",
        reports=not arguments.no_reports,
        dicom=arguments.dicom,
    )
    manifest = read_manifest(arguments.manifest, defaults)
    if manifest.ignored_columns:
        say(f"Columns that are only copied to the summary: {', '.join(manifest.ignored_columns)}.")
    done = 0

    def finished(entry: "Entry") -> None:
        nonlocal done
        done += 1
        if not entry.resumed:
            log(f"[{done}/{len(manifest.rows)}] {entry.row.id}: {entry.outcome.verdict}")

    with progress_bar() as show:
        entries = run_batch(
            manifest,
            arguments.output,
            overwrite=arguments.overwrite,
            scheduler=arguments.scheduler,
            progress=Progress(lambda fraction, message: show(fraction, f"{done}/{len(manifest.rows)} {message}")),
            finished=finished,
        )

    width = max(len(entry.row.id) for entry in entries[:_MOST_SHOWN])
    for entry in entries[:_MOST_SHOWN]:
        say(f"{entry.outcome.verdict:6}  {entry.row.id:{width}}  {entry.outcome.full_reasons[0]}")
    if len(entries) > _MOST_SHOWN:
        say(f"and {len(entries) - _MOST_SHOWN} more")
    resumed = sum(entry.resumed for entry in entries)
    say(f"{summary.tally(entries)}." + f" {resumed} done earlier." * bool(resumed))
    say(f"Wrote {' and '.join(str(arguments.output / name) for name in summary.FILES)}")
    return exit_code(entry.outcome.verdict for entry in entries)
