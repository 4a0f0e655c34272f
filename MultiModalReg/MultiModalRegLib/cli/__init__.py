"""The ``multimodalreg`` command, shared with Slicer's batch mode.

Each subcommand is a module with ``add_arguments(parser)`` and ``run(arguments) -> exit code``; the first line of its
docstring is its help. They import the engine inside ``run``, so that ``--help`` answers at once.
"""

import gc
import os
import signal
import sys
import threading
import traceback
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

from .. import __version__
from ..jobs.failures import one_line, printable
from . import (
    apply,
    batch,
    capture,
    convert,
    demo,
    ellipses,
    evaluate,
    landscape,
    mosaic,
    motion,
    register,
    series,
    structures,
    undo,
)
from .terminal import ERROR, INTERRUPTED, USAGE, say

_COMMANDS = {
    "demo": demo,
    "register": register,
    "apply": apply,
    "convert": convert,
    "evaluate": evaluate,
    "mosaic": mosaic,
    "motion": motion,
    "batch": batch,
    "series": series,
    "structures": structures,
    "ellipses": ellipses,
    "undo": undo,
    "landscape": landscape,
    "capture": capture,
}


def program() -> int:
    """``main`` in a process of its own, which it may tune for a short life."""
    # Our matrices are small. BLAS would start a thread for each core, to spin against those of the kernels.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Searching the imported libraries for garbage, while they load and at the end, costs as much as a registration.
    if sys.argv[1:2] in (["register"], ["apply"], ["evaluate"], ["mosaic"]):
        gc.set_threshold(100_000)
    code = main()
    gc.freeze()
    return code


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code. Nothing is raised, not even ``SystemExit``."""
    try:
        arguments = _parser().parse_args(argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    try:
        with _termination_as_interrupt():
            if getattr(arguments, "threads", None) is not None:
                from ..compute import configure

                configure(threads=arguments.threads)
            return int(_COMMANDS[arguments.command].run(arguments))
    except KeyboardInterrupt:
        say("multimodalreg: interrupted.", sys.stderr)
        return INTERRUPTED
    except Exception as error:
        if os.environ.get("MULTIMODALREG_TRACEBACK"):
            traceback.print_exc()
        say(f"multimodalreg: error: {one_line(error)}", sys.stderr)
        return ERROR


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(USAGE, f"multimodalreg: error: {printable(message)}. See '{self.prog} --help'.\n")


def _parser() -> ArgumentParser:
    # An abbreviation that works today would break when a later option shares it.
    parser = _Parser(
        "multimodalreg",
        description="Align medical volumes from any starting pose. For research use.",
        epilog="Exit codes: 0 the verdict is good or check, 1 error, 2 wrong usage, 3 the verdict is failed.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"multimodalreg {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        text = module.__doc__ or ""
        module.add_arguments(commands.add_parser(name, help=text.split("\n")[0], description=text, allow_abbrev=False))
    return parser


@contextmanager
def _termination_as_interrupt() -> Iterator[None]:
    """Job schedulers stop a process with SIGTERM. As an exception, it lets half-written drafts be removed."""
    ours = threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    if ours:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        if ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
