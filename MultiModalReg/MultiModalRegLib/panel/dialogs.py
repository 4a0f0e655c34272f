"""Asking where to save. Each function returns None if the user cancels."""

from collections.abc import Callable
from pathlib import Path

import qt

from ..errors import InputError
from .run_bar import RunBar
from .widgets import Widget


def ask_file(parent: Widget, title: str, name: str) -> Path | None:
    """``name`` is the suggestion, and gives the suffix. The dialog asks before a file is replaced."""
    dialog, suffix = qt.QFileDialog(parent, title), Path(name).suffix
    dialog.setAcceptMode(qt.QFileDialog.AcceptSave)
    dialog.setNameFilter(f"*{suffix}")
    dialog.setDefaultSuffix(suffix[1:])
    dialog.selectFile(name)
    chosen = dialog.selectedFiles() if dialog.exec_() else []
    dialog.deleteLater()
    return Path(chosen[0]) if chosen else None


def ask_folder(parent: Widget, title: str) -> Path | None:
    chosen = qt.QFileDialog.getExistingDirectory(parent, title)
    return Path(chosen) if chosen else None


def save_report(bar: RunBar, write: Callable[[Path], object]) -> None:
    """Ask for a report's name, and call ``write`` with it off the main thread."""
    from ..report.document import report_files

    # Not a node's name, since Slicer takes those from DICOM headers, and a report is made to be passed on.
    path = ask_file(bar.widget, "Save report", "report.html")
    if path is None:
        return
    page, figures = report_files(path)
    if figures.exists() and not page.exists():
        raise InputError(f"The report's figures would replace {figures}. Choose another name.")
    bar.start("Writing the report", lambda _: write(page), lambda _: bar.say(f"Saved {page} and {figures.name}."))
