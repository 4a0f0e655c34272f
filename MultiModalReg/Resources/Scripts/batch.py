"""The ``multimodalreg`` command line inside 3D Slicer.

    Slicer --no-splash --no-main-window --python-script batch.py -- register FIXED MOVING --transform T.h5

Run it once with ``--install`` as its only argument, to add the Python packages that it needs.
On Windows, Slicer prints nothing unless its output is piped: in PowerShell, end the command with ``| Out-Host``.
"""

import sys
import traceback
from pathlib import Path

import slicer


def run(arguments: list[str]) -> int:
    # The module need not be on Slicer's module paths.
    sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
    from MultiModalRegLib import DeviceError
    from MultiModalRegLib.panel import installation

    if warning := installation.conflict():
        print(warning, file=sys.stderr)
    try:
        if arguments == ["--install"]:
            installation.ensure_packages(files=True, ask=False)
            return 0
        # Nobody may be there to answer a dialog.
        if missing := installation.missing_packages(files=True):
            raise DeviceError(f"Slicer lacks {', '.join(map(str, missing))}. Run this script once with --install.")
    except DeviceError as error:
        print(error, file=sys.stderr)
        return 1
    from MultiModalRegLib.cli import main

    return main(arguments)


def exit_code(arguments: list[str]) -> int:
    """Slicer keeps running after a script has raised, so nothing may escape."""
    try:
        return run(arguments[1:] if arguments[:1] == ["--"] else arguments)
    except SystemExit as request:
        if request.code is None or isinstance(request.code, int):
            return request.code or 0
        print(request.code, file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    except BaseException:
        traceback.print_exc()
    return 1


if __name__ == "__main__":
    slicer.util.exit(exit_code(sys.argv[1:]))
