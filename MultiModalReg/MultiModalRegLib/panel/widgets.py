"""Plain widgets as the panel wants them."""

from collections.abc import Callable
from typing import Any, TypeAlias

import ctk
import qt

# PythonQt's wrappers carry no type information.
Widget: TypeAlias = Any

_VERDICTS = {
    "good": ("Good", "#1a7f37"),
    "check": ("Check the alignment", "#9a6700"),
    "failed": ("Failed", "#cf222e"),
    "corrected": ("Corrected by hand", "#57606a"),
}


def button(text: str, tip: str, clicked: Callable[[], object]) -> Widget:
    widget = qt.QPushButton(text)
    widget.toolTip = tip
    widget.connect("clicked()", clicked)
    return widget


def text_label() -> Widget:
    """Wraps, can be copied, and never takes a node's name for markup."""
    label = qt.QLabel()
    label.textFormat = qt.Qt.PlainText
    label.wordWrap = True
    label.textInteractionFlags = qt.Qt.TextSelectableByMouse
    label.visible = False
    return label


def show_text(label: Widget, text: str) -> None:
    label.text = text
    label.visible = bool(text)


def show_verdict(label: Widget, verdict: str, note: str = "") -> None:
    title, colour = _VERDICTS.get(verdict, ("", "grey"))
    show_text(label, title + note)
    label.styleSheet = f"QLabel {{ background: {colour}; color: white; font-weight: bold; padding: 4px }}"


def row(*widgets: Widget, stretched: int = 0) -> Widget:
    """Widgets side by side. One of them takes the spare room."""
    holder = qt.QWidget()
    layout = qt.QHBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    for n, widget in enumerate(widgets):
        layout.addWidget(widget, int(n == stretched))
    return holder


def section(title: str, tip: str) -> tuple[Widget, Widget]:
    """A folded part of the panel, and the form inside it."""
    widget = ctk.ctkCollapsibleButton()
    widget.text = title
    widget.toolTip = tip
    widget.collapsed = True
    return widget, form_in(widget)


def form_in(widget: Widget) -> Widget:
    form = qt.QFormLayout(widget)
    form.setFieldGrowthPolicy(qt.QFormLayout.AllNonFixedFieldsGrow)
    return form
