"""What every report has, whatever it is about: verdict, inputs, settings, device, time and versions."""

import json
import math
import platform
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, Protocol

from PIL.Image import Image

from .. import __version__
from ..geometry.volume import Volume
from ..io.atomic import replacing_all
from ..io.files import FilePath, as_path, checked_suffix
from ..measures.convergence import Stage
from .convergence import convergence_chart
from .page import Html, badge, facts, figure, folded, gallery, page, section, table, tag
from .planes import Plane

FORMAT_VERSION = 1
_LIBRARIES = ("numpy", "scipy", "SimpleITK", "pydicom", "cuda-bindings", "pycuda")


class Judged(Protocol):
    """The part of a result that every report shows."""

    @property
    def verdict(self) -> str: ...
    @property
    def reasons(self) -> Sequence[str]: ...


class Run(Protocol):
    """How a result was computed."""

    @property
    def device(self) -> str: ...
    @property
    def device_reason(self) -> str: ...
    @property
    def seconds(self) -> float: ...
    @property
    def options(self) -> Any: ...


@dataclass(frozen=True)
class Part:
    """Sections of the page, and the same facts as entries of the JSON file."""

    html: Sequence[Html]
    data: Mapping[str, Any]


@dataclass(frozen=True)
class Report:
    html: str
    data: Mapping[str, Any]

    def write_html(self, path: Path) -> None:
        # A name that is not valid Unicode must not cost the report.
        path.write_text(self.html, "utf-8", "replace")

    def write_json(self, path: Path) -> None:
        path.write_text(json.dumps(_plain(self.data), indent=1, allow_nan=False) + "\n", "utf-8")

    def save(self, path: FilePath) -> None:
        """Write the page, and the JSON file beside it. Existing ones are replaced atomically."""
        with replacing_all(*report_files(path)) as (html, data):
            self.write_html(html)
            self.write_json(data)


def report_files(path: FilePath) -> tuple[Path, Path]:
    """The page and the JSON file of a report."""
    html = as_path(path)
    checked_suffix(html, (".html", ".htm"), "a report")
    return html, html.with_suffix(".json")


def assemble(kind: str, result: Judged, parts: Iterable[Part], title: str = "") -> Report:
    """The report on a ``registration``, an ``evaluation`` or a ``mosaic``: its verdict, then its own parts."""
    everything = [_verdict(result), *parts]
    data: dict[str, Any] = {"format": "MultiModalReg report", "version": FORMAT_VERSION, "kind": kind, "title": title}
    for part in everything:
        data |= part.data
    heading = f"{kind.capitalize()} report" + f": {title}" * bool(title)
    return Report(page(heading, *(html for part in everything for html in part.html)), data)


def pictures(heading: str, note: str, planes: Sequence[Plane], rows: Mapping[str, Sequence[Image]]) -> Html:
    """A section with one row of planes for each name."""
    figures = (
        figure(image, f"{name}, {plane.name.lower()}")
        for name, images in rows.items()
        for plane, image in zip(planes, images, strict=True)
    )
    return section(heading, gallery(figures), note=note)


def inputs(volumes: Mapping[str, Volume], names: Mapping[str, str]) -> Part:
    """The volumes by role. Only the grid and the modality are shown, and a name that was given for the report."""
    shown = _without_identifiers((names.get(role, "") for role in volumes), volumes.values())
    entries = {role: _described(volume, name) for (role, volume), name in zip(volumes.items(), shown, strict=True)}
    header = ("", "Modality", "Voxels", "Spacing (mm)")
    rows = (
        (
            role.replace("_", " ").capitalize() + f": {entry['name']}" * bool(entry["name"]),
            entry["modality"],
            " \N{MULTIPLICATION SIGN} ".join(map(str, entry["size"])),
            " \N{MULTIPLICATION SIGN} ".join(f"{step:.3g}" for step in entry["spacing_mm"]),
        )
        for role, entry in entries.items()
    )
    return Part([section("Inputs", table(header, rows))] if entries else [], {"inputs": entries})


def convergence(stages: Sequence[Stage]) -> Part:
    chart = convergence_chart([(stage.name, stage.values) for stage in stages], columns=4, width=1000)
    note = "The metric after each step. Higher is better; each stage has its own scale."
    html = folded("Convergence", tag("p", note, class_="note"), chart)
    return Part([html], {"convergence": [asdict(stage) for stage in stages]})


def _without_identifiers(names: Iterable[str], volumes: Iterable[Volume]) -> list[str]:
    """Names that a caller gives may be paths. They lose their folders, and what any header says of the patient."""
    secrets = set()
    for volume in volumes:
        secrets |= {word for word in re.split(r"[\^=,\s]+", " ".join(volume.identifiers)) if len(word) > 2}
        secrets |= {volume.patient_id} - {""}
    shown = [re.split(r"[\\/]", name)[-1] for name in names]
    for secret in sorted(secrets, key=lambda secret: (-len(secret), secret)):
        pattern = re.compile(re.escape(secret), re.IGNORECASE)
        shown = [pattern.sub("\N{HORIZONTAL ELLIPSIS}", name) for name in shown]
    return shown


def _described(volume: Volume, name: str) -> dict[str, Any]:
    return {
        "name": name,
        "modality": volume.modality,
        "size": volume.size.tolist(),
        "spacing_mm": volume.spacing_mm.tolist(),
    }


def _verdict(result: Judged) -> Part:
    verdict = str(result.verdict)
    reasons = tag("ul", *(tag("li", reason) for reason in result.reasons))
    box = tag("div", "Verdict: ", badge(verdict), reasons, class_=f"verdict {verdict}")
    return Part([box], {"verdict": verdict, "reasons": list(result.reasons)})


def run_facts(result: Run | None) -> Part:
    """When and by which versions the report was made, and how the result was computed, if that is known."""
    data: dict[str, Any] = {}
    shown: dict[str, object] = {}
    if result is not None:
        data = {
            "settings": asdict(result.options),
            "device": result.device,
            "device_reason": _device_reason(result.device_reason),
            "seconds": result.seconds,
        }
        time = f"{result.seconds:.3g} s, without reading and writing"
        shown = {**data["settings"], "Device": data["device_reason"], "Time": time}
    data |= {"created": datetime.now(UTC).isoformat(timespec="seconds"), "versions": _versions()}
    shown["Created"] = data["created"]
    shown["Versions"] = ", ".join(f"{name} {version}" for name, version in data["versions"].items())
    return Part([folded("Settings and versions", facts(shown))], data)


def _device_reason(reason: str) -> str:
    """After a colon stands another program's message. It stays out if it may name a folder, such as the user's."""
    ours, _, quoted = reason.partition(": ")
    return f"{ours}." if {"/", "\\"} & set(quoted) else reason


@cache
def _versions() -> dict[str, str]:
    installed = {name: found.version for name in _LIBRARIES for found in metadata.distributions(name=name)}
    return {"MultiModalReg": __version__, "Python": platform.python_version(), **installed}


def _plain(value: Any) -> Any:
    """With null for numbers that JSON lacks."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value
