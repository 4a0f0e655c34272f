"""One row's work, as this process or a cluster's worker does it."""

import os
import shutil
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock

from .. import __version__
from ..compute.progress import Progress
from ..errors import Cancelled
from ..io.files import existing
from ..jobs.job import Job, Outcome
from .fingerprints import input_fingerprint, output_fingerprint
from .store import StoredRecord, new_stage

# A registration uses the whole device, so a worker with several threads still takes its rows in turn.
_device = Lock()


@dataclass(frozen=True)
class RowTask:
    job: Job
    """With bare file names as its outputs."""
    folder: Path
    """The batch's output folder."""
    version: str = __version__


@dataclass(frozen=True)
class Staged:
    """A row's files, ready to be moved into place."""

    stage: Path
    record: StoredRecord


Finished = Generator[tuple[int, Staged | Outcome], None, None]
"""For each task in any order: its index, and its files or the error that left none."""


def run_here(tasks: Sequence[RowTask], progress: Progress) -> Finished:
    for index, task in enumerate(tasks):
        yield index, perform(task, progress.part(index / len(tasks), (index + 1) / len(tasks)))


def perform(task: RowTask, progress: Progress | None = None) -> Staged | Outcome:
    if task.version != __version__:
        return Outcome("error", [f"The worker has MultiModalReg {__version__}. Install {task.version} there."])
    # A worker that was given up for dead may still be writing, so each attempt has its own stage.
    job, stage = task.job, new_stage(task.folder)
    if not stage.parent.is_dir():
        message = f"The worker cannot see {task.folder}. All machines need the same paths to the files."
        return Outcome("error", ["The worker cannot see the output folder."], private_reasons=[message])
    try:
        inputs = {role: input_fingerprint(existing(path), task.folder) for role, path in job.inputs.items()}
        stage.mkdir()
        staged = {role: stage / name for role, name in job.outputs.items()}
        with _device:
            outcome = replace(job, outputs=staged).run(progress or Progress())
        outputs = {staged[role].name: output_fingerprint(staged[role]) for role in outcome.written}
        return Staged(
            stage, StoredRecord(outputs, outcome, inputs, job.settings(), job.chosen_settings(), job.output_names)
        )
    except Cancelled:
        raise
    except Exception as error:
        shutil.rmtree(stage, ignore_errors=True)
        failed = Outcome.of_error(error, job.inputs)
        return replace(failed, private_reasons=[line.replace(f"{stage}{os.sep}", "") for line in failed.full_reasons])
