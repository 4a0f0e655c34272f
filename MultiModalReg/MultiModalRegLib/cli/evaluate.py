"""Check any transform by landmarks, labels, its Jacobian and its inverse, as AAPM's TG-132 asks.

TRANSFORM maps fixed to moving points, as those of register, ITK, ANTs and elastix do. All else is optional. With the
scans, the figures cover the tissue that they share, and a report has pictures.
"""

from argparse import ArgumentParser, Namespace

from ..jobs.arguments import EVALUATION_CHOICES, EVALUATION_FILES, EvaluationOptions
from .flags import add_overwrite, add_settings, add_title, flag, given, path
from .terminal import exit_code, run_job
from .transform_flags import add_transforms, transform_files


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s TRANSFORM [--fixed F --moving M] [--fixed-labels A --moving-labels B] [options]"
    add_transforms(parser)
    add_overwrite(parser)
    inputs = parser.add_argument_group("inputs")
    for role, text in EVALUATION_FILES.items():
        inputs.add_argument(flag(role), metavar="FILE", type=path, help=text)
    for name, (metavar, text) in EVALUATION_CHOICES.items():
        inputs.add_argument(flag(name), metavar=metavar, help=text)
    outputs = parser.add_argument_group("outputs")
    outputs.add_argument("--report", metavar="R.html", type=path, help="A report. R.json, beside it, has all figures.")
    add_title(outputs)
    add_settings(parser, EvaluationOptions.settings().values())


def run(arguments: Namespace) -> int:
    from ..jobs.evaluation import EvaluationJob, transform_inputs
    from ..report.document import report_files

    outputs = {}
    if arguments.report is not None:
        outputs["report"], outputs["report_data"] = report_files(arguments.report)
    chain = transform_files(arguments)
    inputs = transform_inputs(chain.files) | given(arguments, EVALUATION_FILES)
    options = EvaluationOptions(**given(arguments, EvaluationOptions.settings()))
    job = EvaluationJob(inputs, outputs, options, given(arguments, EVALUATION_CHOICES), chain, title=arguments.title)
    return exit_code([run_job(job, arguments.overwrite).verdict])
