"""The report on one mosaic."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace

import numpy as np
from PIL.Image import Image

from ..errors import InputError
from ..geometry.volume import Volume
from ..io.files import FilePath
from ..mosaicing.result import Mosaic
from .document import Part, Report, assemble, convergence, inputs, pictures, run_facts
from .overlays import checkerboard, fusion, labelled
from .page import Html, badge, section, table
from .planes import Shader, three_planes
from .thumbnails import thumbnail


def write_mosaic_report(stitched: Mosaic, path: FilePath, *, title: str = "") -> None:
    """Write a report as one ``.html`` file, with a ``.json`` file beside it. Existing ones are replaced atomically."""
    if not isinstance(stitched, Mosaic):
        raise InputError(f"write_mosaic_report takes the result of mosaic, not {type(stitched).__name__}.")
    placed = any(view.placed for view in stitched.views)
    mosaic_report(stitched, MosaicPictures(stitched, stitched.compound()) if placed else None, title).save(path)


def mosaic_report(stitched: Mosaic, shown: "MosaicPictures | None", title: str) -> Report:
    """Views are called by their numbers, since a name may be a folder's or a patient's."""
    roles = [f"view {number + 1}" for number in range(len(stitched.views))]
    volumes = {role: each.scan.volume for role, each in zip(roles, stitched.footprints, strict=True)}
    stitched = renamed(stitched, roles)
    parts = [
        inputs(volumes, {}),
        Part(shown.sections(stitched.options.blend) if shown else [], {}),
        _views(stitched),
        _pairs(stitched),
        convergence(stitched.convergence),
        run_facts(stitched),
    ]
    return assemble("mosaic", stitched, parts, title)


def renamed(stitched: Mosaic, names: Sequence[str]) -> Mosaic:
    """The same mosaic, whose reasons call the views by these names."""
    views = (replace(view, name=name) for view, name in zip(stitched.views, names, strict=True))
    return replace(stitched, views=tuple(views))


class MosaicPictures:
    """The mosaic on three planes, and its odd and its even views before and after."""

    def __init__(self, stitched: Mosaic, compounded: Volume) -> None:
        views = zip(stitched.views, stitched.footprints, strict=True)
        placed = [(view, each.scan) for view, each in views if view.placed]
        centres = np.array([view.transform.inverse()(scan.frame_to_ras[:3, 3]) for view, scan in placed])
        # The middle of a large loop is empty, so the planes meet halfway between two views that overlap.
        through = centres.mean(axis=0)
        if stitched.pairs:
            numbers = np.cumsum([view.placed for view in stitched.views]) - 1
            between = centres[numbers[[(pair.first, pair.second) for pair in stitched.pairs]]].mean(axis=1)
            through = between[np.linalg.norm(between - through, axis=1).argmin()]
        self._planes = three_planes(compounded.corners_ras.min(axis=0), compounded.corners_ras.max(axis=0), through)
        points = np.stack([plane.points_ras for plane in self._planes])
        # For before and after, and for the odd and the even views.
        sums, counts = np.zeros((2, 2, 2, *points.shape[:-1]))
        for number, (view, scan) in enumerate(placed):
            shade = Shader(replace(scan.volume, padding=scan.padding))
            for when, transform in enumerate((view.initial, view.transform)):
                seen = shade(transform(points))
                sums[when, number % 2] += seen
                counts[when, number % 2] += seen > 0
        self._halves = dict(zip(("Before", "After"), sums / np.maximum(counts, 1), strict=True))
        self._grey = np.repeat(Shader(compounded)(points)[..., None], 3, axis=-1)

    def thumbnail(self) -> str:
        return thumbnail(self._mixed(fusion, "After"))

    def sections(self, blend: str) -> list[Html]:
        whole = list(map(labelled, self._grey, self._planes))
        html = [pictures("Mosaic", f"The blend is {blend}.", self._planes, {"Mosaic": whole})]
        for heading, note, mix in (
            ("Fusion", "The placed views in blue and orange by turns. Before is where they were given.", fusion),
            ("Checkerboard", "Squares show the two sets in turn. After alignment, edges run on.", checkerboard),
        ):
            html.append(pictures(heading, note, self._planes, {when: self._mixed(mix, when) for when in self._halves}))
        return html

    def _mixed(self, mix: Callable[[np.ndarray, np.ndarray], np.ndarray], when: str) -> list[Image]:
        return list(map(labelled, map(mix, *self._halves[when]), self._planes))


def _views(stitched: Mosaic) -> Part:
    views = stitched.views
    columns: dict[str, Sequence[object]] = {
        "View": range(1, len(views) + 1),
        "Verdict": [badge(str(view.verdict)) for view in views],
        "Motion (mm)": [f"{view.motion_mm:.1f}" for view in views],
        "Motion (°)": [f"{view.motion_degrees:.1f}" for view in views],
    }
    note = ""
    if stitched.options.model == "deformable":
        columns["Bending (mm)"] = [f"{view.bending_mm:.1f}" for view in views]
        columns["Uncertainty (mm)"] = [f"{view.uncertainty_mm:.1f}" if view.uncertainty else "" for view in views]
        note = (
            "Bending is the mean displacement after the rigid motion. Nine errors in ten stay under the uncertainty, "
            "whose median is shown for the tissue that the first view sees too."
        )
    columns["Reasons"] = [" ".join(view.reasons) for view in views]
    data = [
        {
            "placed": view.placed,
            "verdict": str(view.verdict),
            "reasons": view.reasons,
            "motion_mm": view.motion_mm,
            "motion_degrees": view.motion_degrees,
            "mosaic_to_view_ras": view.transform.matrix,
            "beam_origin_ras": view.beam_origin,
            "deformation": view.deformation and asdict(view.deformation),
            "uncertainty_mm": view.uncertainty_mm,
        }
        for view in stitched.views
    ]
    html = section("Views", table(tuple(columns), zip(*columns.values(), strict=True)), note=note)
    return Part([html], {"views": data})


def _pairs(stitched: Mosaic) -> Part:
    rows = (
        (
            f"{pair.first + 1} and {pair.second + 1}",
            f"{pair.overlap:.0%}",
            f"{pair.correlation:.2f}",
            f"{pair.residual_mm:.2f}",
            f"{pair.strain_mm:.2f}",
        )
        for pair in stitched.pairs
    )
    note = (
        "The residual is how far two views would move against each other if they were aligned alone, and the strain "
        "how much farther if they could also stretch and shear."
    )
    html = section("Pairs", table(("Views", "Overlap", "Correlation", "Residual (mm)", "Strain (mm)"), rows), note=note)
    return Part([html], {"pairs": [asdict(pair) for pair in stitched.pairs]})
