"""``python -m MultiModalRegLib`` is the ``multimodalreg`` command."""

import sys

from .cli import program

if __name__ == "__main__":
    sys.exit(program())
