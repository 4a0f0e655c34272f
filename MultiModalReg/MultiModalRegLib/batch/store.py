"""A batch's output folder, with a record of what the batch wrote there and from what.

Files are written in a hidden staging folder, then recorded, then moved into place. So after a kill at any moment,
each file in place is whole and known to be the batch's own, and a row counts as done only if all its files are there.
"""

import json
import os
import secrets
import shutil
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import filelock

from ..errors import InputError
from ..io.atomic import DRAFT_PREFIX, checked_target, replacing
from ..jobs.job import Outcome
from ..jobs.outputs import check_series_output, input_error
from .fingerprints import Fingerprint, output_fingerprint

FORMAT_VERSION = 2
_STATE = ".multimodalreg"


@dataclass(frozen=True)
class StoredRecord:
    outputs: Mapping[str, Fingerprint] = field(default_factory=dict)
    """By file name."""
    outcome: Outcome | None = None
    inputs: Mapping[str, Fingerprint] = field(default_factory=dict)
    """By role."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    chosen: Sequence[str] = ()
    """The names of the settings that were not at their defaults."""
    asked: Sequence[str] = ()
    """The names of the files that were asked for. A job need not write all."""
    earlier: Mapping[str, Fingerprint] = field(default_factory=dict)
    """The batch's own files that this record's were about to replace."""
    version: int = FORMAT_VERSION


def new_stage(folder: Path) -> Path:
    """A name for a staging folder inside a batch's output folder."""
    return folder / _STATE / f"stage-{secrets.token_hex(8)}"


class Store:
    """Groups of files by name: each row is a subfolder, and the name ``""`` is the top of the folder."""

    def __init__(self, folder: Path, inputs: Iterable[Path], overwrite: bool) -> None:
        self.folder = folder
        self._state = folder / _STATE
        self._overwrite = overwrite
        self._inputs = set(map(_identity, inputs)) - {None}

    @contextmanager
    def opened(self) -> Iterator[None]:
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{self.folder} is a file. Give a folder for the outputs.")
        self._state.mkdir(parents=True, exist_ok=True)
        with ExitStack() as held:
            try:
                held.enter_context(filelock.FileLock(self._state / "lock", blocking=False))
            except filelock.Timeout:
                raise InputError(
                    f"Another batch is writing to {self.folder}. Wait for it, or choose another folder."
                ) from None
            except (OSError, NotImplementedError):
                pass  # Some network drives have no locks to offer, which is no reason to stop.
            self._sweep()
            held.callback(self._sweep)
            yield

    def adopt(self, manifest_name: str) -> None:
        """Remember whose results the folder holds. Without ``overwrite``, refuse any other manifest."""
        file, known = self._state / "manifest.json", None
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            known = str(json.loads(file.read_bytes())["name"])
        if known is not None and _same_name(known, manifest_name):
            return
        if known is not None and not self._overwrite:
            raise InputError(
                f"{self.folder} holds the results of {known}, not of {manifest_name}. Choose another folder, or pass "
                "--overwrite to replace the summary and the rows that differ."
            )
        with replacing(file) as draft:
            draft.write_text(json.dumps({"name": manifest_name}), "utf-8")

    def rename(self, old: str, new: str) -> None:
        """Give a row another name, unless that is taken or the row's folder holds an input."""
        if not self._record_file(old).exists() or self._record_file(new).exists():
            return
        if (self.folder / old).exists():
            if (self.folder / new).exists() or self._is_input(self.folder / old):
                return
            (self.folder / old).rename(self.folder / new)
        self._record_file(old).replace(self._record_file(new))

    def record(self, name: str) -> StoredRecord:
        """Empty if there is none, or if it is damaged."""
        try:
            data = json.loads(self._record_file(name).read_bytes())
            for key in ("outputs", "inputs", "earlier"):
                data[key] = {entry: Fingerprint(**value) for entry, value in data[key].items()}
            data["outcome"] = data["outcome"] and Outcome(**data["outcome"])
            return StoredRecord(**data) if data["version"] <= FORMAT_VERSION else StoredRecord()
        except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
            return StoredRecord()

    def is_whole(self, name: str, record: StoredRecord) -> bool:
        """Whether the record's files are all in place, and no older ones are."""
        return self._own_files(name, record) == record.outputs

    def check(self, name: str, files: Iterable[str]) -> None:
        """Refuse to replace an input, and without ``overwrite`` any file that is not as this batch wrote it."""
        folder, own = self.folder / name, self._own_files(name, self.record(name))
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file, but the row's folder needs that name. Give the row another id.")
        for path in (folder / file for file in files if (folder / file).exists()):
            if self._is_input(path):
                raise input_error(path)
            if path.is_dir():
                check_series_output(path)
            else:
                checked_target(path)
            if path.name not in own and not self._overwrite:
                raise InputError(
                    f"{path} exists, and is not as this batch wrote it. Move it, or pass --overwrite to replace it.",
                    public="A file in the row's folder is not as this batch wrote it.",
                )

    def publish(self, name: str, stage: Path, record: StoredRecord) -> None:
        """Move the files from ``stage`` into place, and remove the batch's own that the record does not list."""
        staged = [file for file in record.outputs if (stage / file).exists()]
        self.check(name, staged)
        folder, own = self.folder / name, self._own_files(name, self.record(name))
        folder.mkdir(exist_ok=True)
        with replacing(self._record_file(name)) as draft:
            draft.write_text(json.dumps(asdict(replace(record, earlier=own))), "utf-8")
        for file in own.keys() - record.outputs.keys():
            if not self._is_input(folder / file):
                (folder / file).replace(stage / f"old-{file}")
        for file in staged:
            if (stage / file).is_dir() and (folder / file).exists():
                (folder / file).replace(stage / f"old-{file}")
            (stage / file).replace(folder / file)
        shutil.rmtree(stage, ignore_errors=True)

    def _is_input(self, path: Path) -> bool:
        return not self._inputs.isdisjoint(map(_identity, [path, *(path.iterdir() if path.is_dir() else ())]))

    def _own_files(self, name: str, record: StoredRecord) -> dict[str, Fingerprint]:
        own = {}
        for file, known in (*record.earlier.items(), *record.outputs.items()):
            path = self.folder / name / Path(file).name
            if path.exists() and output_fingerprint(path, known).digest == known.digest:
                own[path.name] = known
        return own

    def _record_file(self, name: str) -> Path:
        return self._state / (f"row-{name}.json" if name else "summary.json")

    def _sweep(self) -> None:
        for stage in self._state.glob("stage-*"):
            shutil.rmtree(stage, ignore_errors=True)
        for draft in self._state.glob(f"{DRAFT_PREFIX}*"):
            draft.unlink(missing_ok=True)


def _same_name(first: str, second: str) -> bool:
    """Systems differ in how they compose accents, and on Windows any case names the same file."""
    return len({os.path.normcase(unicodedata.normalize("NFC", name)) for name in (first, second)}) == 1


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino
