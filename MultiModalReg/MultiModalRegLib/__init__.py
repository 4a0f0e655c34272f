"""Multi-modal registration of medical volumes.

World coordinates are RAS millimetres. Arrays are indexed ``[k, j, i]``. A transform maps fixed to moving points.
"""

import ast
from importlib import import_module
from pathlib import Path
from typing import Any

__version__ = "0.2.0"

# The public names stand once, in __init__.pyi, where type checkers see them too. Each loads on first use, so that
# Slicer's start-up and ``--help`` do not pay for the engine. The lazy_loader package does this, but Slicer lacks it.
_HOMES = {
    alias.name: statement.module
    for statement in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    if isinstance(statement, ast.ImportFrom)
    for alias in statement.names
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = import_module(f".{_HOMES[name]}", __name__)
    return getattr(home, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
