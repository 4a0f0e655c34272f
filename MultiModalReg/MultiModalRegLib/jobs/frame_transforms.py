"""A folder with a transform for each frame of a time series."""

import re
from pathlib import Path

from ..errors import InputError
from ..io.atomic import checked_folder
from ..io.files import contents

_NAME = re.compile(r"frame\d{4,}\.h5")


def transform_name(number: int, count: int) -> str:
    return f"frame{number:0{max(len(str(count - 1)), 4)}}.h5"


def holds_only_transforms(folder: Path) -> bool:
    return folder.is_dir() and all(_NAME.fullmatch(path.name) and path.is_file() for path in contents(folder))


def check_transforms_folder(folder: Path) -> None:
    """Refuse a folder whose replacement would lose anything but the transforms of an earlier run."""
    if checked_folder(folder).exists() and not holds_only_transforms(folder):
        raise InputError(f"{folder} holds other files than frames' transforms. Give a new or an empty folder.")


def transform_paths(folder: Path, count: int) -> list[Path]:
    paths = [folder / transform_name(number, count) for number in range(count)]
    found = [path for path in contents(folder) if _NAME.fullmatch(path.name)]
    if found != paths:
        raise InputError(
            f"{folder} holds the transforms of {len(found)} frames, and the series needs {paths[0].name} to "
            f"{paths[-1].name}. Give the folder that motion wrote for as many frames."
        )
    return paths
