"""Running a manifest: what is done stays, the rest is done here or on a cluster, and all of it is summed up."""

from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from ..compute.progress import Progress
from ..errors import InputError
from ..io.atomic import replacing
from ..jobs.job import Job, Outcome
from . import summary
from .cluster import run_on_cluster
from .fingerprints import input_fingerprint, output_fingerprint
from .manifest import Manifest, Row
from .migration import migrate
from .store import FORMAT_VERSION, Store, StoredRecord, new_stage
from .summary import Entry
from .summary_page import summary_page
from .tasks import RowTask, Staged, run_here

_NOT_DONE = Outcome("error", ["This row is not done. If the batch has stopped, run it again."])


def run_batch(
    manifest: Manifest,
    folder: Path,
    *,
    overwrite: bool = False,
    scheduler: str | None = None,
    progress: Progress | None = None,
    finished: Callable[[Entry], object] = lambda entry: None,
) -> list[Entry]:
    """The entries of the summary, the worst first. ``finished`` hears of each row as it ends."""
    progress = progress or Progress()
    store = Store(folder.absolute(), manifest.files, overwrite)
    entries = {row.line: Entry(row, _NOT_DONE) for row in manifest.rows}

    def note(entry: Entry) -> None:
        entries[entry.row.line] = entry
        finished(entry)

    with store.opened():
        store.check("", summary.FILES)
        store.adopt(manifest.name)
        waiting = []
        for row in manifest.rows:
            progress(0, "Looking for finished rows")
            if entry := _settled(row, store):
                note(entry)
            else:
                waiting.append(row)
        tasks = [RowTask(row.job, store.folder) for row in waiting if row.job]
        if tasks:
            # After a kill, an earlier summary would vouch for results that have since been replaced.
            _write_summary(summary.worst_first(entries.values()), manifest, store)
        runs = (
            run_on_cluster(scheduler, tasks, progress) if scheduler is not None and tasks else run_here(tasks, progress)
        )
        try:
            with closing(runs):
                for index, result in runs:
                    note(_published(waiting[index], result, store))
        finally:
            ordered = summary.worst_first(entries.values())
            _write_summary(ordered, manifest, store)
    return ordered


def _settled(row: Row, store: Store) -> Entry | None:
    """The entry of a row that needs no work, because it is done or cannot be."""
    if row.job is None:
        assert row.fault
        return _error(row, row.fault)
    try:
        migrate(row, row.job, store)
        record = store.record(row.name)
        if record.outcome and _is_current(record, row.job, store.folder) and store.is_whole(row.name, record):
            return Entry(row, record.outcome, resumed=True)
        store.check(row.name, row.job.output_names)
    except (InputError, OSError) as error:
        return _error(row, error)
    return None


def _is_current(record: StoredRecord, job: Job, folder: Path) -> bool:
    """A setting that was and is at its default is not compared, so that a new version keeps finished rows."""
    settings = job.settings()
    return (
        record.version == FORMAT_VERSION
        and all(record.settings.get(name) == settings.get(name) for name in {*record.chosen, *job.chosen_settings()})
        and set(job.output_names) <= set(record.asked)
        and record.inputs.keys() == job.inputs.keys()
        and all(
            input_fingerprint(job.inputs[role], folder, known).digest == known.digest
            for role, known in record.inputs.items()
        )
    )


def _published(row: Row, result: Staged | Outcome, store: Store) -> Entry:
    if isinstance(result, Outcome):
        return Entry(row, result)
    try:
        store.publish(row.name, result.stage, result.record)
    except (InputError, OSError) as error:
        return _error(row, error)
    assert result.record.outcome
    return Entry(row, result.record.outcome)


def _error(row: Row, error: Exception) -> Entry:
    return Entry(row, Outcome.of_error(error, row.job.inputs if row.job else None))


def _write_summary(entries: Sequence[Entry], manifest: Manifest, store: Store) -> None:
    stage = new_stage(store.folder)
    try:
        stage.mkdir()
        texts = summary.as_csv(entries, manifest.header), summary_page(entries)
        for name, text in zip(summary.FILES, texts, strict=True):
            with replacing(stage / name) as draft:
                draft.write_bytes(text.encode("utf-8", "replace"))
        store.publish("", stage, StoredRecord({name: output_fingerprint(stage / name) for name in summary.FILES}))
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(store.folder / summary.FILES[0])) from error
