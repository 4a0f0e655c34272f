"""What a volume knows and image formats have no field for, as one short line of their headers.

The patient's ID stays out: people share these files in the belief that they hold none.
"""

import re
from typing import Any

from ..geometry.volume import Volume

_VERSION = "MultiModalReg/1"
_LONGEST = 79


def note_for(volume: Volume) -> str:
    """At most 79 characters, to fit NIfTI's description."""
    words = [_VERSION]
    if volume.kind != "intensities":
        words.append(volume.kind)
    if volume.padding is not None:
        words.append(f"padding={float(volume.padding)!r}")
    if not volume.oriented:
        words.append("unoriented")
    note = " ".join(words)
    with_modality = f"{note} modality={volume.modality}"
    fits = re.fullmatch(r"\w{1,8}", volume.modality, re.ASCII) and len(with_modality) <= _LONGEST
    return with_modality if fits else note


def fields_in(note: str) -> dict[str, Any]:
    """The fields of a ``Volume`` that a note sets. Other programs' text sets none."""
    words = dict(word.partition("=")[::2] for word in note.split())
    fields: dict[str, Any] = {}
    if _VERSION in words:
        for kind in ("labels", "dose"):
            if kind in words:
                fields["kind"] = kind
        if "modality" in words:
            fields["modality"] = words["modality"]
        if "padding" in words:
            fields["padding"] = float(words["padding"])
        if "unoriented" in words:
            fields["oriented"] = False
    return fields
