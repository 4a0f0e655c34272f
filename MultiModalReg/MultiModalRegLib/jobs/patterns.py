"""File names with wildcards."""

import glob
import re
from pathlib import Path

from ..errors import InputError


def matching(path: Path) -> list[Path]:
    """The files for a name with ``*`` or ``?``, with numbers in their order: view2 before view10."""
    if not {"*", "?"} & set(str(path)) or (found := glob.glob(str(path).replace("[", "[[]"))) == [str(path)]:  # noqa: PTH207
        return [path]
    if not found:
        raise InputError(f"No file matches {path}.", public="A pattern matches no file.")
    return list(map(Path, sorted(found, key=lambda name: (re.sub(r"\d+", lambda n: n[0].zfill(20), name), name))))
