"""Outputs that harm nothing: checked before the work, and written together after it."""

from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path

from ..errors import InputError
from ..io.atomic import checked_target, replacing_all
from ..io.files import contents
from ..io.volumes import is_image_file
from .frame_transforms import holds_only_transforms

Writer = Callable[[Path], object]


def check_outputs(
    outputs: Collection[Path], inputs: Collection[Path], overwrite: bool, folders: Collection[Path] = ()
) -> None:
    """Refuse outputs that cannot be written, that would replace an input or each other, or that exist unasked.

    Those among ``folders`` are for a DICOM series.
    """
    seen = set()
    for output in outputs:
        if output.exists() and any(_is_read_with(output, source) for source in inputs):
            raise input_error(output)
        if output in folders:
            check_series_output(output, outputs)
        else:
            checked_target(output)
        # Windows and macOS take names that differ in case for one.
        name = str(output.resolve()).casefold()
        if name in seen:
            raise InputError(f"{output} is named for two outputs. Give each its own name.")
        seen.add(name)
        if not overwrite and (contents(output) if output.is_dir() else output.exists()):
            raise InputError(f"{output} exists. Pass --overwrite to replace it, or choose another name.")


def check_series_output(folder: Path, outputs: Iterable[Path] = ()) -> None:
    """A folder that is replaced whole may hold only what an earlier run wrote: DICOM files, or frames' transforms."""
    from ..io.dicom.derived import check_series_folder

    if not holds_only_transforms(folder):
        check_series_folder(folder)
    for other in outputs:
        if folder.resolve() in other.resolve().parents:
            raise InputError(f"{other} lies in {folder}, which is for one series alone. Put it elsewhere.")


def _is_read_with(output: Path, source: Path) -> bool:
    """Whether an existing output is the input under any name, holds it, or is a DICOM file that may belong to it."""
    if not source.exists():
        return False
    named, output, source = source, output.resolve(), source.resolve()
    if output.samefile(source) or output in source.parents:
        return True
    if is_image_file(named):
        return False
    if not output.is_file() or (source if source.is_dir() else source.parent) not in output.parents:
        return False
    from ..io.dicom.derived import is_read_with

    return is_read_with(output, source)


def input_error(output: Path) -> InputError:
    return InputError(
        f"{output} is an input, and inputs are never overwritten. Choose another name for the output.",
        public="An output would replace an input.",
    )


def write_together(writers: Mapping[Path, Writer], last: Callable[[], object] = lambda: None) -> None:
    """Replace each path by what its writer makes: all of them, or none, as also when ``last`` fails."""
    with replacing_all(*writers) as drafts:
        for write, draft in zip(writers.values(), drafts, strict=True):
            try:
                write(draft)
            except OSError as error:
                error.filename = error.filename or str(draft)
                raise
        last()
