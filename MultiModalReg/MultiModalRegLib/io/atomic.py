"""Writing files so that a reader sees the old content or the new, never a part."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import InputError
from .files import FilePath, as_path, suffix_of

DRAFT_PREFIX = ".partial-"


def checked_target(path: FilePath) -> Path:
    """The file that writing to ``path`` replaces, following links, if it can be written."""
    given = as_path(path)
    target = given.resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"{given} is a folder or a device. Give the name of a file.")
    return _writable(given, target)


def checked_folder(path: FilePath) -> Path:
    """As ``checked_target``, for a folder."""
    given = as_path(path)
    target = given.resolve()
    if target.exists() and not target.is_dir():
        raise InputError(f"{given} is a file. Give the name of a folder.")
    if target == Path.cwd().resolve() or os.path.ismount(target):
        raise InputError(f"{given} is the current folder or a drive, which cannot be replaced. Give a folder in it.")
    return _writable(given, target)


def _writable(given: Path, target: Path) -> Path:
    if not target.parent.is_dir():
        raise InputError(f"{given} cannot be written: its folder does not exist. Create the folder first.")
    if not os.access(target.parent, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise InputError(f"{given} cannot be written: permission denied. Choose another place.")
    return target


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Yield a draft to write. It replaces ``path`` if the block succeeds, and is removed otherwise.

    The draft is hidden beside the target. Its name is ASCII and ends in the suffix of ``path`` in lower case, so
    libraries that choose a format by name work whatever the user typed.
    """
    with replacing_all(path) as (draft,):
        yield draft


@contextmanager
def replacing_all(*paths: FilePath) -> Iterator[list[Path]]:
    """As ``replacing``, for files that belong together: all are replaced, or none."""
    targets = [checked_target(path) for path in paths]
    drafts = [_beside(target, suffix_of(as_path(path))) for path, target in zip(paths, targets, strict=True)]
    try:
        yield drafts
        for draft, target in zip(drafts, targets, strict=True):
            _flush(draft)
            with suppress(OSError):
                shutil.copymode(target, draft)
        _commit(drafts, targets)
    except OSError as error:
        # Users know the names that they gave, not those of the drafts.
        names = {str(draft): str(path) for draft, path in zip(drafts, paths, strict=True)}
        name = names.get(str(error.filename), error.filename or ", ".join(names.values()))
        raise OSError(error.errno, error.strerror or str(error), name) from error
    finally:
        for draft in drafts:
            draft.unlink(missing_ok=True)


@contextmanager
def replacing_folder(path: FilePath) -> Iterator[Path]:
    """As ``replacing``, for a folder of files. Whatever ``path`` held is deleted once the draft has its place."""
    target = checked_folder(path)
    draft, backup = _beside(target, ""), _beside(target, ".old")
    try:
        draft.mkdir()
        yield draft
        for file in draft.iterdir():
            _flush(file)
        try:
            if target.exists():  # Systems share no call that swaps two folders.
                shutil.copymode(target, draft)
                target.rename(backup)
            draft.rename(target)
        finally:
            if backup.exists() and not target.exists():
                backup.rename(target)
        shutil.rmtree(backup, ignore_errors=True)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _flush(path: Path) -> None:
    """Without this, a power cut could leave the new name on an empty file."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def _beside(target: Path, suffix: str) -> Path:
    return target.with_name(f"{DRAFT_PREFIX}{secrets.token_hex(6)}{suffix}")


def _commit(drafts: list[Path], targets: list[Path]) -> None:
    backups = {target: _beside(target, ".old") for target in targets if len(targets) > 1 and target.exists()}
    try:
        for target, backup in backups.items():
            try:
                os.link(target, backup)
            except OSError:  # FAT and some network drives have no hard links.
                shutil.copy2(target, backup)
        for draft, target in zip(drafts, targets, strict=True):
            draft.replace(target)
    except BaseException:
        if any(draft.exists() for draft in drafts):
            for target in (target for draft, target in zip(drafts, targets, strict=True) if not draft.exists()):
                if target in backups:
                    backups.pop(target).replace(target)
                else:
                    target.unlink()
        raise
    finally:
        for backup in backups.values():
            backup.unlink(missing_ok=True)
