"""Running a manifest: what is done stays, the rest is done here or on a cluster, and all of it is summed up."""

from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from ..compute.progress import Progress
from ..errors import InputError
from ..io.atomic import replacing
from ..jobs.failures import one_line
from ..jobs.job import Job, Outcome
from . import summary
from .cluster import run_on_cluster
from .fingerprints import input_fingerprint, output_fingerprint
from .manifest import Manifest, Row
from .store import Record, Store, new_stage
from .summary import Entry
from .tasks import Staged, Task, run_here


def run_batch(
    manifest: Manifest,
    folder: Path,
    *,
    overwrite: bool = False,
    scheduler: str | None = None,
    progress: Progress | None = None,
    finished: Callable[[Entry], object] = lambda entry: None,
) -> list[Entry]:
    """The entries of the summary, the doubtful ones first. ``finished`` hears of each row as it ends."""
    progress = progress or Progress()
    store = Store(folder.absolute(), manifest.files, overwrite)
    entries = {row.line: _error(row, "The batch stopped before this row was done.") for row in manifest.rows}

    def note(entry: Entry) -> None:
        entries[entry.row.line] = entry
        finished(entry)

    with store.opened():
        store.check("", summary.FILES)
        waiting = []
        for row in manifest.rows:
            progress(0, "Looking for finished rows")
            if entry := _settled(row, store):
                note(entry)
            else:
                waiting.append(row)
        tasks = [Task(row.job, store.folder) for row in waiting if row.job]
        runs = (
            run_on_cluster(scheduler, tasks, progress) if scheduler is not None and tasks else run_here(tasks, progress)
        )
        try:
            with closing(runs):
                for index, result in runs:
                    note(_published(waiting[index], result, store))
        finally:
            # Also when stopped: an earlier summary would vouch for files that have since been replaced.
            ordered = summary.doubtful_first(entries.values())
            _write_summary(ordered, store)
    return ordered


def _settled(row: Row, store: Store) -> Entry | None:
    """The entry of a row that needs no work, because it is done or cannot be."""
    if row.job is None:
        return _error(row, row.fault)
    try:
        record = store.record(row.name)
        if record.outcome and _is_current(record, row.job, store.folder) and store.is_whole(row.name, record):
            return Entry(row, record.outcome, resumed=True)
        store.check(row.name, row.job.output_names)
    except (InputError, OSError) as error:
        return _error(row, one_line(error))
    return None


def _is_current(record: Record, job: Job, folder: Path) -> bool:
    return (
        record.settings == job.settings()
        and set(job.output_names) <= set(record.asked)
        and record.inputs.keys() == job.inputs.keys()
        and all(
            input_fingerprint(job.inputs[role], folder, known).digest == known.digest
            for role, known in record.inputs.items()
        )
    )


def _published(row: Row, result: Staged | str, store: Store) -> Entry:
    if isinstance(result, str):
        return _error(row, result)
    try:
        store.publish(row.name, result.stage, result.record)
    except (InputError, OSError) as error:
        return _error(row, one_line(error))
    assert result.record.outcome
    return Entry(row, result.record.outcome)


def _error(row: Row, reason: str) -> Entry:
    return Entry(row, Outcome("error", [reason]))


def _write_summary(entries: Sequence[Entry], store: Store) -> None:
    stage = new_stage(store.folder)
    try:
        stage.mkdir()
        for name, text in zip(summary.FILES, (summary.as_csv(entries), summary.as_html(entries)), strict=True):
            with replacing(stage / name) as draft:
                draft.write_bytes(text.encode("utf-8", "replace"))
        store.publish("", stage, Record({name: output_fingerprint(stage / name) for name in summary.FILES}))
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(store.folder / summary.FILES[0])) from error
