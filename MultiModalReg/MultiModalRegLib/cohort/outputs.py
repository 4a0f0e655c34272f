"""Outputs that harm nothing: checked before the work, and written together after it."""

from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path

from ..errors import InputError
from ..io.atomic import checked_target, replacing_all

Writer = Callable[[Path], object]


def check_outputs(outputs: Iterable[Path], inputs: Collection[Path], overwrite: bool) -> None:
    """Refuse outputs that cannot be written, that would replace an input or each other, or that exist unasked."""
    seen = set()
    for output in outputs:
        if output.exists() and any(source.exists() and output.samefile(source) for source in inputs):
            raise input_error(output)
        target = checked_target(output)
        # Windows and macOS take names that differ in case for one.
        if str(target).casefold() in seen:
            raise InputError(f"{output} is named for two outputs. Give each its own name.")
        seen.add(str(target).casefold())
        if target.exists() and not overwrite:
            raise InputError(f"{output} exists. Pass --overwrite to replace it, or choose another name.")


def input_error(output: Path) -> InputError:
    return InputError(f"{output} is an input, and inputs are never overwritten. Choose another name for the output.")


def write_together(writers: Mapping[Path, Writer]) -> None:
    """Replace each path by what its writer makes: all of them, or none."""
    with replacing_all(*writers) as drafts:
        for write, draft in zip(writers.values(), drafts, strict=True):
            try:
                write(draft)
            except OSError as error:
                error.filename = error.filename or str(draft)
                raise
