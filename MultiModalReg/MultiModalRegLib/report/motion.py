"""The report on one motion correction."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict

import numpy as np
from PIL.Image import Image

from ..errors import InputError
from ..evaluation.verdict import Verdict
from ..io.files import FilePath
from ..motion.result import MotionCorrection
from ..transforms.linear import LinearTransform
from .charts import BLUE, BOTTOM, LEFT, RIGHT, TOP, Scale, chart, curve, text
from .document import Part, Report, assemble, inputs, pictures
from .overlays import fusion, labelled
from .page import Html, badge, section, table, tag
from .planes import Shader, three_planes
from .thumbnails import thumbnail

_PICTURED_FRAMES = 16
_MOST_LISTED = 200
_COLOURS = (BLUE, "#d55e00", "#009e73")  # Colour-blind people tell them apart.
_DOUBTED = "#bd2430"


def write_motion_report(correction: MotionCorrection, path: FilePath, *, title: str = "") -> None:
    """Write a report as one ``.html`` file, with a ``.json`` file beside it. Existing ones are replaced atomically."""
    if not isinstance(correction, MotionCorrection):
        raise InputError(f"write_motion_report takes the result of correct_motion, not {type(correction).__name__}.")
    motion_report(correction, MotionPictures(correction), title).save(path)


def motion_report(correction: MotionCorrection, shown: "MotionPictures", title: str = "") -> Report:
    volumes = {"frames": correction.series.first}
    if correction.reference == "scan":
        volumes["reference"] = correction.grid
    parts = [_plots(correction), shown.part(), _frames(correction), inputs(volumes, {})]
    return assemble("motion", correction, parts, title)


class MotionPictures:
    """The mean and the variation of some frames, on three planes, before and after the correction."""

    def __init__(self, correction: MotionCorrection) -> None:
        series, grid = correction.series, correction.grid
        placed = np.flatnonzero(np.array(correction.verdicts) != Verdict.FAILED)
        numbers = placed[np.linspace(0, len(placed) - 1, min(len(placed), _PICTURED_FRAMES)).astype(int)].tolist()
        self._count = len(numbers)
        # Before, all frames are shown where the middle one of them belongs.
        typical = correction.transforms[numbers[len(numbers) // 2]]
        corners = typical.inverse()(series[numbers[len(numbers) // 2]].corners_ras)
        self._planes = three_planes(corners.min(axis=0), corners.max(axis=0), corners.mean(axis=0))
        points = np.stack([plane.points_ras for plane in self._planes])
        sums, unmoved = np.zeros((2, 2, *points.shape[:-1])), typical(points)
        for number, frame in zip(numbers, series.select(numbers), strict=True):
            shade = Shader(frame)  # Its own window for each, so that uptake does not pass for motion.
            for when, places in enumerate((unmoved, correction.transforms[number](points))):
                seen = shade(places)
                sums[when] += seen, np.square(seen)
        self._means = sums[:, 0] / len(numbers)
        deviations = np.sqrt(np.maximum(sums[:, 1] / len(numbers) - np.square(self._means), 0))
        self._deviations = np.minimum(deviations / (np.percentile(deviations[0], 99.5) or 1), 1)
        self._scan = Shader(grid)(points) if correction.reference == "scan" else None

    def thumbnail(self) -> str:
        return thumbnail(self._grey(self._means[1]))

    def part(self) -> Part:
        sections = (
            ("Mean", f"Of {self._count} frames spread over the series. Motion blurs it.", self._means),
            (
                "Variation over time",
                "Their standard deviation, on one scale. Motion draws bright lines along edges.",
                self._deviations,
            ),
        )
        html = [
            pictures(heading, note, self._planes, {"Before": self._grey(before), "After": self._grey(after)})
            for heading, note, (before, after) in sections
        ]
        if self._scan is not None:
            rows = {"After": list(map(labelled, map(fusion, self._scan, self._means[1]), self._planes))}
            html.append(pictures("Fusion", "The reference in blue, and the mean in orange.", self._planes, rows))
        return Part(html, {})

    def _grey(self, brightness: np.ndarray) -> list[Image]:
        return list(map(labelled, np.repeat(brightness[..., None], 3, axis=-1), self._planes))


def _plots(correction: MotionCorrection) -> Part:
    doubted = np.flatnonzero(np.array(correction.verdicts) != Verdict.GOOD)
    shifts, turns = correction.parameters.T[:3], np.degrees(correction.parameters.T[3:])
    charts = (
        _lines("Shift", "mm", dict(zip(("x, right", "y, anterior", "z, superior"), shifts, strict=True)), doubted),
        _lines("Turn", "degrees", dict(zip(("about x", "about y", "about z"), turns, strict=True)), doubted),
        _lines("Framewise displacement", "mm", {"": correction.framewise_displacement}, doubted),
    )
    rest = "their mean pose" if isinstance(correction.reference, str) else f"frame {correction.reference}"
    if correction.reference == "scan" and correction.registration is None:
        rest = "the reference scan"
    note = f"The frames' rigid motion, from {rest}." + " Red marks frames that are not good." * bool(len(doubted))
    figures = tag("div", *charts, style="display: grid; grid-template-columns: repeat(2, minmax(0, 1fr))")
    return Part([section("Motion", figures, note=note)], {"reference": correction.reference})


def _lines(title: str, unit: str, curves: Mapping[str, np.ndarray], marked: Iterable[int]) -> Html:
    values = np.array(list(curves.values()))
    # Whole frames on the axis, however few there are.
    x = Scale(0, max(values.shape[1] - 1, 8), LEFT, RIGHT)
    y = Scale.around(np.append(values, 0), BOTTOM, TOP)
    content = [tag("path", d="".join(f"M{x(n)} {BOTTOM}v-10" for n in marked), stroke=_DOUBTED, stroke_width=3)]
    for row, ((name, each), colour) in enumerate(zip(curves.items(), _COLOURS, strict=False)):
        content.append(curve(x(np.arange(len(each))), y(each), colour))
        content.append(text(name, RIGHT + 14, TOP + 14 + 22 * row, "start", fill=colour, font_size=16))
    return Html(chart(title, x, "Frame", y, unit, *content))


def _frames(correction: MotionCorrection) -> Part:
    doubted = [(number, frame) for number, frame in enumerate(correction.frames) if frame.verdict != Verdict.GOOD]
    rows = ((number, badge(str(frame.verdict)), " ".join(frame.reasons)) for number, frame in doubted[:_MOST_LISTED])
    note = f"{len(correction.frames) - len(doubted)} of {len(correction.frames)} frames are good. Frames count from 0."
    note += " The JSON file lists all." * (len(doubted) > _MOST_LISTED)
    listed = [table(("Frame", "Verdict", "Reasons"), rows)] if doubted else []
    columns = correction.table
    data = []
    for number, frame in enumerate(correction.frames):
        entry = {
            **asdict(frame),
            "verdict": str(frame.verdict),
            **{name: each[number] for name, each in columns.items()},
        }
        if correction.options.model != "deformable" and isinstance(
            own := correction.transforms[number], LinearTransform
        ):
            entry["reference_to_frame_ras"] = own.matrix
        data.append(entry)
    return Part([section("Frames", *listed, note=note)], {"frames": data})
