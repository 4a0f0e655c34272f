"""The settings of a mosaic. The API, the command line and the panel all take them from here."""

from dataclasses import dataclass

from ..errors import InputError
from ..measures.measures import METRICS
from ..registration.options import SETTINGS
from ..registration.settings import CheckedOptions, option

MAX_VIEWS = 256
PAIR_METRICS = tuple(name for name, metric in METRICS.items() if metric.stitches)
VOXEL_METRICS = ("voxel-variance", "voxel-sad", "voxel-ncc", "congealing")
DIFFERENCE_METRICS = ("ssd", "sad", "voxel-variance", "voxel-sad", "congealing")
BLENDS = ("feather", "selection", "mean", "median", "maximum", "minimum", "geometric", "incidence")


@dataclass(frozen=True)
class MosaicOptions(CheckedOptions):
    """Keyword arguments of ``mosaic``. ``MOSAIC_SETTINGS`` describes each."""

    model: str = option(
        "rigid",
        "Model",
        "rigid turns and shifts each view. deformable then bends all but the first, which undoes breathing and the "
        "probe's pressure.",
        choices=("rigid", "deformable"),
    )
    strategy: str = option(
        "simultaneous",
        "Strategy",
        "simultaneous refines all poses together; semi-simultaneous one view at a time, in cycles; lie aligns all "
        "overlapping pairs and then makes them agree; sequential chains the pairs that overlap most.",
        choices=("simultaneous", "semi-simultaneous", "lie", "sequential"),
    )
    metric: str = option(
        "lncc",
        "Metric",
        "lncc is local correlation. ssd, sad, ncc, cr, mi and nmi also compare pairs. The others compare all views "
        "at each voxel, and need one of the simultaneous strategies; voxel-ncc takes only two views.",
        choices=PAIR_METRICS + VOXEL_METRICS,
    )
    optimiser: str = option(
        "gauss-newton",
        "Optimiser",
        "gauss-newton follows derivatives. The others use values alone, and are far slower.",
        choices=("gauss-newton", "best-neighbour", "simplex", "powell"),
    )
    search: str = option(
        "global",
        "Search",
        "global finds the overlaps from the images, beginning near the given poses; local only refines those poses.",
        choices=("global", "local"),
    )
    neighbours: str = option(
        "compounded",
        "Neighbours",
        "What semi-simultaneous compares a view with by a pair metric: the mean of its neighbours, or each of them.",
        choices=("compounded", "separate"),
    )
    anchor: str = option(
        "first",
        "Anchor",
        "first keeps the first view in place; mean keeps the Fréchet mean of all views in place.",
        choices=("first", "mean"),
    )
    node_spacing: str | float = option(
        "auto",
        "Node spacing",
        "For deformable: the distance between the finest grid's nodes, in mm. auto suits the view's size and speckle.",
        choices=("auto",),
        limits=SETTINGS["node_spacing"].limits,
    )
    stiffness: float = option(1.0, "Stiffness", SETTINGS["stiffness"].help, limits=SETTINGS["stiffness"].limits)
    shadows: str = option(
        "auto",
        "Shadows",
        "How shadows are found along the beam. auto looks for a bright reflector with darkness behind it.",
        choices=("auto", "none", "intensity", "variance-top", "variance-bottom", "maximum"),
    )
    skin: str | float = option(
        "auto",
        "Skin",
        "The depth in mm below the probe that does not guide the alignment. auto is a tenth of the fan's, up to 20.",
        choices=("auto",),
        limits=(0, 100),
    )
    blend: str = option(
        "feather",
        "Blend",
        "How overlapping views are compounded. feather fades each toward its edges and ignores its shadows.",
        choices=BLENDS,
    )
    spacing: str | float = option(
        "auto",
        "Spacing",
        "The mosaic's voxel size in mm. auto is that of the first view.",
        choices=("auto",),
        limits=(0.001, 100),
    )
    device: str = option("auto", "Device", SETTINGS["device"].help, choices=SETTINGS["device"].choices)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.metric in VOXEL_METRICS and self.strategy in ("lie", "sequential"):
            raise InputError(
                f"The metric {self.metric} compares all views at once, and the strategy {self.strategy} only pairs. "
                "Choose simultaneous or semi-simultaneous, or a pair metric."
            )

    def check_count(self, views: int) -> None:
        check_view_count(views)
        if self.metric == "voxel-ncc" and views > 2:
            raise InputError(
                f"The metric voxel-ncc compares two views, but there are {views}: the product of more intensities is "
                "no measure of their likeness. Choose ncc, which compares them pair by pair."
            )


MOSAIC_SETTINGS = MosaicOptions.settings()


def check_view_count(count: int) -> None:
    if count < 2:
        raise InputError(f"A mosaic needs at least two views, but got {count}.")
    if count > MAX_VIEWS:
        raise InputError(f"A mosaic takes at most {MAX_VIEWS} views, but got {count}. Leave some out, or split them.")
